"""Exports read back rightly, and reviews and annotations are kept and read as users save them."""

import csv
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.data import get_testdata_file

import napari_uqrecon as uq
from napari_uqrecon.io.annotations import Box, read_boxes
from napari_uqrecon.io.review import Mark, Place, export_reviews, load_review, save_mark
from scans import make_kspace, write_scan


@pytest.fixture
def result(unet, tmp_path):
    scan = write_scan(tmp_path / "<i>scan.h5", make_kspace((3, 4, 96, 96)), (80, 64), fov=(40, 48, 3))
    unet.predict(scan).save(tmp_path / "result.h5")
    return tmp_path / "result.h5"


@pytest.mark.parametrize(
    ("output", "names"), [("a.nii.gz", "a.nii.gz a_upper.nii.gz"), ("a", "a/reconstruction.nii.gz a/upper.nii.gz")]
)
def test_nifti(uqrecon, result, tmp_path, output, names):
    uqrecon("export", result, "-o", tmp_path / output, "--format", "nifti")
    expected = uq.load_prediction(result)
    for name, values in zip(names.split(), (expected.reconstruction, expected.upper), strict=True):
        image = nibabel.load(tmp_path / name)
        np.testing.assert_array_equal(image.get_fdata(dtype=np.float32).T[:, ::-1], values)
        assert image.header.get_zooms() == (0.75, 0.5, 3)
        assert image.header["qform_code"] == image.header["sform_code"] == 0
    assert "--overwrite" in uqrecon("export", result, "-o", tmp_path / output, "--format", "nifti", status=1).stderr


def test_dicom(uqrecon, result, tmp_path):
    uqrecon("export", result, "-o", tmp_path / "d", "--format", "dicom", "--threshold", 6)
    expected = uq.load_prediction(result)
    images, overlays = (
        [pydicom.dcmread(p) for p in sorted((tmp_path / "d" / s).iterdir())] for s in ("image", "overlay")
    )
    values = np.stack([one.pixel_array * one.RealWorldValueMappingSequence[0].RealWorldValueSlope for one in images])
    np.testing.assert_allclose(values[:, ::-1], expected.reconstruction.clip(0), atol=values.max() / 1000)
    pictures = np.stack([one.pixel_array for one in overlays])
    assert (pictures[:, 6 * 80 :].min(axis=3) > 200).mean() > 0.01  # the legend's white letters
    assert [one.SourceImageSequence[0].ReferencedSOPInstanceUID for one in overlays] == [
        one.SOPInstanceUID for one in images
    ]
    assert (images[0].PixelSpacing, overlays[0].PixelSpacing[1]) == ([0.5, 0.75], 0.75 / 6)
    coloured = np.ptp(pictures[:, : 6 * 80 : 6, ::6], axis=3)[:, ::-1] > 0
    assert 0 < coloured.mean() < 1
    assert expected.expected_error[coloured].min() >= expected.expected_error[~coloured].max()
    for one in images + overlays:
        assert (one.SpacingBetweenSlices, one.ImageType[0], one.PatientName) == (3, "DERIVED", "")
        assert "RESEARCH" in one.SeriesDescription
        assert not one.PatientOrientation
        assert "ImageOrientationPatient" not in one
    assert len({one.SOPInstanceUID for one in images + overlays}) == 6


@pytest.mark.skipif(not shutil.which("dcm2pnm"), reason="needs DCMTK")
def test_dcmtk_renders_both_series_with_their_own_window(uqrecon, result, tmp_path):
    uqrecon("export", result, "-o", tmp_path, "--format", "dicom")
    pictures = []
    for series, options in (("image", ["+Wi", "1"]), ("overlay", [])):
        subprocess.run(["dcm2pnm", *options, "+on", tmp_path / series / "0001.dcm", tmp_path / "a.png"], check=True)
        pictures.append(np.asarray(Image.open(tmp_path / "a.png").convert("L"), float))
    expected = uq.load_prediction(result)
    white = 1.2 * np.percentile(expected.zero_filled, 99.5)
    np.testing.assert_allclose(pictures[0], 255 * (expected.reconstruction[1, ::-1] / white).clip(0, 1), atol=2)
    stored = Image.fromarray(pydicom.dcmread(tmp_path / "overlay" / "0001.dcm").pixel_array)
    np.testing.assert_array_equal(pictures[1], stored.convert("L"))
    assert np.corrcoef(pictures[0].ravel(), pictures[1][: 6 * 80 : 6, ::6].ravel())[0, 1] > 0.8  # under the colour


def test_series_are_filed_under_a_study_only_on_request(uqrecon, result, tmp_path):
    study = pydicom.dcmread(get_testdata_file("MR_small.dcm", download=False))
    study.SpecificCharacterSet, study.PatientName = "ISO_IR 100", "Größe^Å"
    study.save_as(tmp_path / "study.dcm")
    uqrecon("export", result, "-o", tmp_path, "--format", "dicom", "--study", tmp_path / "study.dcm")
    filed = pydicom.dcmread(tmp_path / "overlay" / "0000.dcm")
    assert [filed.PatientName, filed.PatientID, filed.StudyInstanceUID] == [
        "Größe^Å",
        study.PatientID,
        study.StudyInstanceUID,
    ]
    assert filed.SeriesInstanceUID != study.SeriesInstanceUID
    assert (
        "DICOM"
        in uqrecon("export", result, "-o", tmp_path / "x", "--format", "dicom", "--study", result, status=1).stderr
    )


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dicom3tools")
def test_dicom_passes_dciodvfy(uqrecon, result, tmp_path):
    uqrecon("export", result, "-o", tmp_path, "--format", "dicom")
    for series in ("image", "overlay"):
        checked = subprocess.run(["dciodvfy", tmp_path / series / "0001.dcm"], capture_output=True, text=True)
        assert "SCImage" in checked.stderr
        assert (checked.returncode, "Error" in checked.stderr) == (0, False), checked.stderr


def test_the_report_shows_regions_and_keeps_text_as_text(uqrecon, result, tmp_path):
    save_mark(result, Mark(place=Place(index=1, row=30, column=30, diameter=5), verdict="rescan", note="<script>"))
    uqrecon("export", result, "-o", tmp_path / "r.html", "--format", "html")
    page = (tmp_path / "r.html").read_text()
    assert all(
        text in page for text in ("1. Slice", "Marked rescan", "&lt;script&gt;", "&lt;i&gt;scan", "not a medical")
    )
    assert (
        page.index("Summary") < page.index("rescan in a region") < page.index("Marked rescan") < page.index("1. Slice")
    )
    assert page.count('src="') == page.count('src="data:') > 1
    assert (
        "never overwritten"
        in uqrecon("export", result, "-o", result, "--format", "html", "--overwrite", status=1).stderr
    )


def test_reviews_from_two_windows_are_all_kept_and_export_as_text(scan, tmp_path):
    before = scan.read_bytes()
    marks = [Mark(place=Place(index=0, row=n, column=2, diameter=3), note=f'=SUM(1,"膝")\n{n}') for n in range(12)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda mark: save_mark(scan, mark), marks))
    export_reviews([(scan.name, load_review(scan))], tmp_path / "r.csv")
    with (tmp_path / "r.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["note"] for row in csv.DictReader(file)} - {""} == {f"'{mark.note}" for mark in marks}
    assert scan.read_bytes() == before


def test_a_read_only_folder_keeps_its_review_elsewhere(scan, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert save_mark(scan, Mark(verdict="doubtful")).parent != scan.parent
    assert load_review(scan).verdicts == ["doubtful"]


def test_a_damaged_review_is_never_replaced(scan):
    sidecar = save_mark(scan, Mark(verdict="doubtful", note="hours of work"))
    sidecar.write_text(sidecar.read_text()[:-5])
    with pytest.raises(uq.UqreconError, match="damaged"):
        save_mark(scan, Mark(verdict="rescan"))
    assert "hours of work" in sidecar.read_text()


TABLE = (
    "file,slice,study_level,x,y,width,height,label\nfile1,0,Yes,,,,,artifact\nfile2,1,No,1,1,1,1,other\n"
    "file1,2,No,10,-1,6,5,Joint Effusion \nfile1,2,No,10,-1,6,5,Joint Effusion \nfile1,1,No,4,4,0,0,empty\n"
)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        "sep=;\n" + TABLE.replace(",", ";").replace(";6;", ";6,0;"),
        "Knee labels\n\n" + TABLE.replace(",", "\t") + "\t\t\t\n",
        TABLE.replace("file,slice", "File, Slice").replace(",10,", ",10.0,").replace("file1", '"file1.h5"'),
    ],
    ids=range(5),
)
def test_fastmri_plus_tables(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_boxes(tmp_path / "t.csv", "file1.h5", (3, 40, 40)) == [
        Box(2, slice(36, 40), slice(10, 16), "Joint Effusion")
    ]


@pytest.mark.parametrize(
    ("text", "cause"), [("a,b\n1,2", "not a fastMRI"), (TABLE.replace(",10,", ",ten,"), "line 4: x is 'ten'")]
)
def test_bad_tables(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(uq.UqreconError, match=cause):
        read_boxes(tmp_path / "t.csv", "file1.h5", (3, 40, 40))
