import io
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFile

from afield import UserError
from afield import _limits as limits
from afield._images.decode import Unreadable, decode, digest_of
from afield._images.decoding import Decoding
from afield._images.pixel_limit import own_pixel_limit
from afield._readers.reading import read_path


def claiming(format, width, height):
    """A tiny file whose header gives that size."""
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), format)
    content = bytearray(file.getvalue())
    if format == "PNG":
        content[16:24] = struct.pack(">II", width, height)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    elif format == "JPEG":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, height, width)
    else:
        struct.pack_into("<ii", content, 18, width, height)
    return content


def sparse(path, size):
    with open(path, "wb") as file:
        file.truncate(size)
    return str(path)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "BMP"])
@pytest.mark.parametrize("side", [16_000, 50_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, monkeypatch, format, side):
    (tmp_path / "a.png").write_bytes(claiming(format, side, side))
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda image: pytest.fail("decoded"))
    with pytest.raises(Unreadable, match="limit of 250 megapixels"):
        decode(str(tmp_path / "a.png"), Decoding(size=(8, 8)))


def test_the_largest_phone_photos_pass_with_no_warning(tmp_path, recwarn):
    (tmp_path / "a.jpg").write_bytes(claiming("JPEG", 16_320, 12_240))
    assert decode(str(tmp_path / "a.jpg"), Decoding(size=(8, 8))).shape == (8, 8, 3)
    assert not recwarn.list


@pytest.mark.parametrize(
    ("format", "mode", "frames"),
    [
        *((format, "RGB", 1) for format in ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "HEIF")),
        *(("AVIF", mode, 1) for mode in ("RGB", "RGBA", "L")),
        *((format, "RGB", 2) for format in ("AVIF", "WEBP", "MPO")),
    ],
)
@pytest.mark.parametrize("hosts", [100, 1e9, 10**12, None])
def test_pillows_limit_changes_no_picture(monkeypatch, recwarn, format, mode, frames, hosts):
    values = np.random.default_rng(0).integers(256, size=(frames, 48, 64, 4), dtype=np.uint8)
    first, *rest = (Image.fromarray(frame).convert(mode) for frame in values)
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    # Not both, since Pillow before 13.1 can crash as it writes such an AVIF.
    options = {"append_images": rest} if rest else {"exif": exif.tobytes()}
    first.save(file := io.BytesIO(), format, **options)
    expected = decode(file.getvalue(), Decoding(size=(16, 16)))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", hosts)
    assert np.array_equal(decode(file.getvalue(), Decoding(size=(16, 16))), expected)
    assert not recwarn.list


def test_an_avif_that_the_host_could_open_is_read(monkeypatch):
    Image.linear_gradient("L").save(file := io.BytesIO(), "AVIF")
    expected = decode(file.getvalue(), Decoding(size=(16, 16)))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 256 * 256)
    image = Image.open(file)
    for _ in range(2):
        assert np.array_equal(decode(image, Decoding(size=(16, 16))), expected)


def test_the_host_keeps_pillows_limit():
    def refused():
        with pytest.raises(Image.DecompressionBombError):
            Image.open(io.BytesIO(claiming("JPEG", 16_320, 12_240)))

    with own_pixel_limit(), ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(refused).result()
    refused()


def test_a_huge_image_file_is_refused_by_its_size(tmp_path):
    with pytest.raises(Unreadable, match="limit of 1 GB"):
        digest_of(sparse(tmp_path / "a.tif", limits.IMAGE_BYTES + 1))


def test_a_huge_list_is_refused_by_its_size(tmp_path):
    with pytest.raises(UserError, match=r"l\.txt is larger than the limit of 512 MB"):
        read_path(sparse(tmp_path / "l.txt", limits.LIST_BYTES + 1))


def test_too_many_lines_are_refused_before_any_is_parsed(tmp_path):
    (tmp_path / "l.txt").write_bytes(b"?\n" * (limits.IMAGES + 1))
    with pytest.raises(UserError, match="limit of 5,000,000 lines"):
        read_path(str(tmp_path / "l.txt"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("l.txt", "a" * 9000 + ".png 1", "line 1"), ("t.csv", "path\n" + "a" * 200_000, "line 2")],
    ids=["list", "table"],
)
def test_an_endless_line_gets_a_short_message(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message) as caught:
        read_path(str(tmp_path / name))
    assert len(str(caught.value)) < 500


def test_too_many_files_are_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "IMAGES", 3)
    write("d/1.png", "d/2.png", "d/3.png")
    assert len(read_path("d").records) == 3
    write("d/4.png")
    with pytest.raises(UserError, match="limit of 3 files"):
        read_path("d")


def test_folders_nested_too_deep_are_refused(write):
    deepest = Path("d", *"a" * limits.FOLDER_DEPTH)
    write(deepest / "1.png")
    assert len(read_path("d").records) == 1
    (deepest / "a").mkdir()
    with pytest.raises(UserError, match="limit of 32 folders"):
        read_path("d")
