"""Writing a study's images in the forms in which scanners and converters export them."""

import copy
import zipfile
from collections import defaultdict

import nibabel as nib
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import format_number_as_ds

LPS = np.array([-1.0, -1.0, 1.0])


def decimals(values):
    return [format_number_as_ds(float(value)) for value in values]


def as_dicom(study):
    """A study's planes as classic MR images, one series for each."""
    images = []
    for number, plane in enumerate(study.planes, start=1):
        spacing = np.linalg.norm(plane.affine[:3, :2], axis=0)
        pixels = plane.cine.read(range(plane.frame_count))
        for frame, values in enumerate(np.rint(pixels * (1000 / pixels.max())).astype(np.uint16)):
            image = Dataset()
            image.file_meta = FileMetaDataset()
            image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
            image.SOPClassUID, image.Modality = uid.MRImageStorage, "MR"
            image.SOPInstanceUID = f"2.25.3.{number}.{frame}"
            image.ImageType = ["ORIGINAL", "PRIMARY", "M"]
            image.PatientID, image.StudyInstanceUID, image.FrameOfReferenceUID = "planted-id", "2.25.1", "2.25.4"
            image.SeriesInstanceUID, image.SeriesNumber = f"2.25.2.{number}", number
            image.SeriesDescription = "planted cine"
            image.InstanceNumber, image.TriggerTime = frame + 1, 150 * frame
            image.CardiacNumberOfImages, image.NominalInterval = len(pixels), 900
            image.ImagePositionPatient = decimals(plane.affine[:3, 3] * LPS)
            image.ImageOrientationPatient = decimals(((plane.affine[:3, :2] / spacing).T * LPS).ravel())
            image.PixelSpacing, image.SliceThickness = decimals(spacing[::-1]), 8
            image.set_pixel_data(values.T.copy(), "MONOCHROME2", 12, generate_instance_uid=False)
            images.append(image)
    return images


def by_series(images):
    series = defaultdict(list)
    for image in images:
        series[int(image.SeriesNumber)].append(image)
    return [sorted(series[number], key=lambda image: int(image.InstanceNumber)) for number in sorted(series)]


def flat(series):
    return [image for images in series for image in images]


def new_series(images, number, **attributes):
    """Copies of ``images`` as another series."""
    copies = copy.deepcopy(images)
    for n, image in enumerate(copies):
        image.SeriesNumber, image.SeriesInstanceUID = number, f"2.25.5.{number}"
        image.SOPInstanceUID = f"2.25.6.{number}.{n}"
    return changed(copies, **attributes)


def changed(images, **attributes):
    """``images`` with these attributes set, or deleted where the value is None."""
    for image in images:
        for keyword, value in attributes.items():
            if value is None:
                image.pop(keyword, None)
            else:
                setattr(image, keyword, value)
    return images


def set_pixels(image, pixels):
    image.Rows, image.Columns = pixels.shape[-2:]
    image.PixelData = np.ascontiguousarray(pixels).tobytes()


def item(**attributes):
    return changed([Dataset()], **attributes)


def enhanced(images, number):
    """``images``, which share a size, as the frames of one enhanced file."""
    (file,) = new_series(images[:1], number, SOPClassUID=uid.EnhancedMRImageStorage, NumberOfFrames=len(images))
    changed([file], ImagePositionPatient=None, ImageOrientationPatient=None, PixelSpacing=None, TriggerTime=None)
    file.SharedFunctionalGroupsSequence = item(PixelMeasuresSequence=item(PixelSpacing=images[0].PixelSpacing))
    file.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=image.ImagePositionPatient),
            PlaneOrientationSequence=item(ImageOrientationPatient=image.ImageOrientationPatient),
            CardiacSynchronizationSequence=item(NominalCardiacTriggerDelayTime=float(image.TriggerTime)),
        )[0]
        for image in images
    ]
    set_pixels(file, np.stack([image.pixel_array for image in images]))
    return file


def write_dicom(images, folder, name=lambda n, image: f"series_{image.SeriesNumber}/{n:04}.dcm"):
    for n, image in enumerate(images):
        path = folder / name(n, image)
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save_as(path, enforce_file_format=True)
    return folder


def zipped(folder, path, compression=zipfile.ZIP_DEFLATED):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, file.relative_to(folder))
    return path


def as_volume(planes, labels=False):
    """The array (X, Y, Z, T) and the affine of one view's planes."""
    cines = [plane.labels if labels else plane.cine for plane in planes]
    pixels = np.stack([cine.read(range(cine.frame_count)) for cine in cines]).transpose(2, 3, 0, 1)
    affine = planes[0].affine.copy()
    if len(planes) > 1:
        affine[:3, 2] = (planes[-1].affine[:3, 3] - affine[:3, 3]) / (len(planes) - 1)
    return pixels, affine


def write_nifti(path, pixels, affine):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(pixels, affine), path)
    return path
