import math

import torch
from torch.nn.functional import normalize

from monai_cmr_moco.alignment.surface import H, basis


def wmean(v, w):
    return (v * w[..., None]).sum(1, keepdim=True) / w.sum(1)[:, None, None]


def solve(batch, contours, used, in_plane_only=False):
    S, F, P = contours.valid.shape[:3]
    eye = torch.eye(3).to(batch.affines)
    sa, la = (batch.short_axis & used).double(), (batch.long_axis & used).double()
    n = batch.normals
    axis = torch.linalg.eigh((n * sa[..., None]).mT @ n)[1][..., -1][:, None]
    along = axis.mT @ axis
    M = (eye - (1 - 1 / H["elong"]) * along)[:, None]
    mids = contours.middles.mean(1)
    flat = eye - n[..., None] * n[..., None, :]

    def centre(t):
        return wmean(mids + t, sa) @ (eye - along) + wmean(mids + t, la) @ along

    t = (flat @ (centre(0) - mids)[..., None])[..., 0] * used[..., None]
    # groups
    level = (mids * 0 + batch.origins) @ axis.mT
    rank = ((level > level.mT) & batch.short_axis[:, None]).sum(-1)
    both = batch.short_axis[:, None] & batch.short_axis[..., None] & used[:, None] & used[..., None]
    I = torch.eye(P).to(eye)
    Gs = [I.expand(S, P, P)]
    for size, phase in [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2)]:
        g = (rank + phase) // size
        Gs.append(torch.maximum(I, H["rho"] * ((g[:, None] == g[..., None]) & both)))
    G = torch.stack(Gs, 1)
    Gi = torch.linalg.inv(G)
    Gld = torch.logdet(G)
    lp = eye.new_tensor([0, H["gp"], H["gp"], H["gp"] - 1.5, H["gp"] - 1.5, H["gp"] - 1.5])
    b = normalize(eye.new_tensor([0, 0.25, -1]), dim=0)
    shape0 = b[:, None] * b + (H["iso"] ** 2 + H["dirsd"] ** 2) * eye
    shape = shape0.expand(S, 1, 3, 3)
    scale = eye.new_full((S, 1, 1, 1), 36.0)
    pix = batch.spacings.mean(-1)[:, None, :, None, None]
    sigma = eye.new_full((S, 1, 1, 1, 1), H["s0"])
    coef = None
    extra = 0
    cnt = used.sum(1)[:, None, None, None]

    def pool(k):
        return contours.points.unflatten(-2, (-1, k)).mean(-2), contours.valid.unflatten(-1, (-1, k)).all(-1) & used[
            :, None, :, None, None
        ]

    pts, valid = pool(2)
    K = valid.shape[-1]
    v = valid.double()
    corr = (1 - H["bias"]) * (-torch.cdist(pts, pts).square() / (2 * H["ln"] ** 2)).exp() + H["bias"]
    vv = v[..., None] * v[..., None, :]
    arm = pts - contours.middles[..., None, None, :]
    T = H["coarse"] + H["fine"]
    for it in range(T):
        fine = it >= H["coarse"]
        nodes, sharp, prior = basis(H["nodes"] if fine else H["cn"], eye.device)
        N = len(nodes)
        x = pts + (t - centre(t))[:, None, :, None, None]
        q = x.flatten(2, 4) @ M
        rho = q.norm(dim=-1, keepdim=True).clamp(min=1e-3)
        u = q / rho
        phi = (sharp * (u @ nodes.T - 1)).exp().view(S, F, P, 2, K, N)
        g = u
        if coef is not None:
            on, osh = old
            ophi = phi if len(on) == N else (osh * (u @ on.T - 1)).exp().view(S, F, P, 2, K, -1)
            d = ((ophi * coef[:, :, None, :, None]) @ on * osh).view_as(u)
            R = (ophi * coef[:, :, None, :, None]).sum(-1).view_as(rho).clamp(min=5)
            g = u - (d - (d * u).sum(-1, keepdim=True) * u) / R
        g = (g @ M).view_as(x)
        gn = g.norm(dim=-1, keepdim=True).clamp(min=1e-3)
        nrm = g / gn
        y = rho.view_as(gn) / gn - (nrm * t[:, None, :, None, None]).sum(-1, keepdim=True)
        A = torch.cat([phi / gn, -nrm, y], -1)
        C = sigma[..., None] ** 2 * corr
        if fine:
            J = torch.linalg.cross(arm, nrm) * (H["rot"] * t.norm(dim=-1))[:, None, :, None, None, None] * 0.6
            C = C + J @ J.mT
        C = C * vv + torch.diag_embed((H["white"] * pix) ** 2 + H["floor"] ** 2 + 0.05 * sigma**2 + extra + 0 * v)
        W = torch.linalg.solve_triangular(torch.linalg.cholesky(C), A * v[..., None], upper=False)
        Wp = W[..., :N].transpose(2, 3).flatten(3, 4)
        PP = Wp.mT @ Wp
        Hs = prior.repeat(S, F, 1, 1)
        Hs[..., :N, :N] += PP[:, :, 0]
        Hs[..., N:, N:] += PP[:, :, 1]
        X = W[..., N:].mT @ W  # S F P 2 4 N+4
        cross = torch.cat(
            [X[..., :3, :N].transpose(3, 4).reshape(S, F, 3 * P, 2 * N), X[..., 3, :N].sum(2).view(S, F, 1, 2 * N)], 2
        )
        L = torch.linalg.cholesky(Hs)
        Z = torch.linalg.solve_triangular(L, cross.mT, upper=False)
        ZZ = (Z.mT @ Z).mean(1)
        own = X[..., :3, N:].sum(3).mean(1)
        Lam = (I[:, None, :, None] * own[:, :, :, None, :3]).reshape(S, 3 * P, 3 * P) - ZZ[:, :-1, :-1]
        eta = own[..., 3].reshape(S, -1, 1) - ZZ[:, :-1, -1:]
        if in_plane_only:
            Q = (I[:, None, :, None] * flat[:, :, :, None]).reshape(S, 3 * P, 3 * P)
            Lam, eta = Q @ Lam @ Q, Q @ eta
        h = 6 if fine else 1
        for rep in range(2 if fine else 1):
            Sig = scale * shape
            Si = torch.linalg.inv(Sig)
            Pr = (Gi[:, :h, :, None, :, None] * Si[:, :, None, :, None, :]).reshape(S, h, 3 * P, 3 * P)
            Lp = torch.linalg.cholesky(Pr + Lam[:, None])
            post = torch.cholesky_inverse(Lp)
            m = post @ eta[:, None]
            ev = (
                (m * eta[:, None]).sum((2, 3)) / 2
                - Lp.diagonal(dim1=-2, dim2=-1).log().sum(-1)
                - 1.5 * Gld[:, :h]
                - P / 2 * torch.logdet(Sig)
                + lp[:h]
            )
            gamma = (post * Lam[:, None]).sum((2, 3), keepdim=True)
            E2 = ((post + m @ m.mT).view(S, h, P, 3, P, 3) * Gi[:, :h, :, None, :, None]).sum((2, 4)) - (P - cnt) * Sig
            if it:
                new = (scale * (m.mT @ Pr @ m) + 2 * H["smin"] ** 2) / (gamma + 2) if it > 1 else scale
                shape = (
                    E2 / scale
                    + H["nu"] * shape0 * ((E2 / scale * torch.linalg.inv(shape0)).sum((2, 3), keepdim=True) / 3 / cnt)
                ) / (cnt + H["nu"])
                shape = shape / (shape.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None] / shape0.trace())
                scale = new
        w = ev.softmax(1)[..., None, None]
        mm = (w * m).sum(1)
        cov = (w * (post + m @ m.mT)).sum(1) - mm @ mm.mT
        t = mm.view(S, P, 3)
        if in_plane_only:
            t = (flat @ t[..., None])[..., 0]
        coef = torch.linalg.solve_triangular(L.mT, Z[..., -1:] - Z[..., :-1] @ t.view(S, 1, -1, 1), upper=True).view(
            S, F, 2, N
        )
        old = nodes, sharp
        e = y[..., 0] + (nrm * t[:, None, :, None, None]).sum(-1) - (A[..., :N] * coef[:, :, None, :, None]).sum(-1)
        est = (
            e.abs().masked_fill(~valid, torch.nan).flatten(1).nanquantile(0.5, 1).nan_to_num(1).view_as(sigma)
            * 1.48
            * H["lat"]
        )
        tot = torch.maximum(est, eye.new_tensor(H["s0"] * 0.5 ** (it + 1) * (not fine)))
        sigma = (tot**2 - (H["white"] * 1.7) ** 2).clamp(min=0.01).sqrt()
        extra = e.square() * (e.square() / (H["k"] * tot) ** 2 - 1).clamp(min=0)
        extra = extra * v
    r = contours.radii[..., 0, :]
    anchor = ((r.square().mean(-1).amax(1) * math.pi > 100) & used).double()
    anchor = anchor + 1e-9 * used
    t = (t - wmean(t, anchor)) * used[..., None]
    if in_plane_only:
        t = (flat @ t[..., None])[..., 0]
    Cn = I - (anchor / anchor.sum(1, keepdim=True))[:, None]
    cov = torch.einsum("spq,sqirj,spr->spij", Cn, cov.view(S, P, 3, P, 3), Cn) * H["infl"]
    return t, cov
