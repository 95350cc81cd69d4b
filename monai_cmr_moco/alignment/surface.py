"""A smooth endocardium and epicardium through all the contours, and what it says about the planes' shifts."""

import math
from functools import cache

import torch
from torch import Tensor

H = dict(
    nodes=80,
    width=1.0,
    elong=1.6,
    a1=5.0,
    a2=2.0,
    a3=0.7,
    l3=0.25,
    t1=2.0,
    t2=0.5,
    ln=8.0,
    bias=0.2,
    white=0.15,
    rot=0.005,
    k=2.0,
    nu=4.0,
    iso=0.35,
    dirsd=0.35,
    coarse=4,
    fine=3,
    cn=30,
    s0=4.0,
    floor=0.1,
    rho=0.98,
    gp=-1.0,
    infl=1.0,
    smin=0.3,
    lat=1.0,
)


@cache
def basis(count: int, device: torch.device) -> tuple[Tensor, float, Tensor]:
    index = torch.arange(count, dtype=torch.float64, device=device)
    z = 1 - (2 * index + 1) / count
    angle = index * math.pi * (3 - math.sqrt(5))
    nodes = torch.stack([angle.cos() * (1 - z * z).sqrt(), angle.sin() * (1 - z * z).sqrt(), z], -1)
    sharpness = count / (4 * math.pi) / H["width"] ** 2
    apart = nodes @ nodes.T - 1
    bumps = (sharpness * apart).exp()

    def cov(*terms):
        return sum(a * a * (apart / (l * l)).exp() for a, l in terms)

    mid = cov((40, math.inf), (H["a1"], 1.0), (H["a2"], 0.5), (H["a3"], H["l3"]))
    wall = cov((10, math.inf), (H["t1"], 0.8), (H["t2"], 0.3))
    ones = torch.ones(2, 2).to(mid)
    sign = torch.tensor([[1.0, -1], [-1, 1]]).to(mid) / 4
    both = torch.block_diag(bumps, bumps)
    return nodes, sharpness, both @ torch.linalg.solve(torch.kron(ones, mid) + torch.kron(sign, wall), both)
