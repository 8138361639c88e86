import pytest

from ibjax.io.saved import FileKind, replacing

ANY = FileKind("a file", b"")


def test_an_interrupted_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    (path := tmp_path / "file").write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt), replacing(path, ANY) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"earlier" and list(tmp_path.iterdir()) == [path]


def test_links_and_permissions_are_kept(tmp_path):
    (path := tmp_path / "file").touch(mode=0o600)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link, ANY) as stream:
        stream.write(b"new")
    assert link.is_symlink() and path.read_bytes() == b"new" and path.stat().st_mode & 0o777 == 0o600


def test_an_error_names_the_file_that_was_asked_for(tmp_path):
    with (
        pytest.raises(FileNotFoundError, match=r"wanted\.npz"),
        replacing(tmp_path / "no" / "wanted.npz", ANY),
    ):
        pass
