"""`save` replaces a file atomically, and otherwise behaves like `open`."""

import os
import stat
import struct

import pytest

from treefast import ID3Classifier, load, save

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX modes and links")


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(path, monkeypatch, step, error):
    def fail(*arguments):
        raise error

    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(error)):
        save(ID3Classifier(), path)
    assert path.read_bytes() == b"earlier"
    assert list(path.parent.iterdir()) == [path]


def test_a_new_file_has_the_default_mode_and_a_replaced_one_keeps_its_mode(path):
    reference = path.with_name("usual")
    reference.write_bytes(b"")
    save(ID3Classifier(), path)
    assert path.stat().st_mode == reference.stat().st_mode
    path.chmod(0o640)
    save(ID3Classifier(), str(path))
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_file_that_may_not_be_written_is_not_replaced(path, monkeypatch):
    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "access", lambda *_: False)  # A mode would not stop root.
    with pytest.raises(PermissionError):
        save(ID3Classifier(), path)
    assert path.read_bytes() == b"earlier"


def test_a_link_is_followed_whether_or_not_its_target_exists(path):
    link = path.with_name("latest")
    link.symlink_to(path.name)
    for depth in 1, 2:
        save(ID3Classifier(max_depth=depth), link)
        assert link.is_symlink()
        assert load(path).max_depth == depth


def test_a_pipe_is_written_to_and_not_replaced(path):
    pipe = path.with_name("pipe")
    os.mkfifo(pipe)
    save(ID3Classifier(), path)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        save(ID3Classifier(), pipe)
        assert reader.read() == path.read_bytes()


def test_errors_name_the_users_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent/model"):
        save(ID3Classifier(), tmp_path / "absent" / "model")
    with pytest.raises(IsADirectoryError):
        save(ID3Classifier(), tmp_path)


@pytest.mark.parametrize("suffix", ["/", "/.", "/.."])
def test_a_directory_name_never_becomes_a_file(tmp_path, suffix):
    with pytest.raises(OSError, match="models"):
        save(ID3Classifier(), f"{tmp_path}/models{suffix}")
    assert list(tmp_path.iterdir()) == []


def test_the_directory_is_synced_after_the_rename(path, monkeypatch):
    calls = []
    monkeypatch.setattr(os, "fsync", lambda fd: calls.append((os.fstat(fd).st_ino, path.exists())))
    save(ID3Classifier(), path)
    assert calls == [(path.stat().st_ino, False), (path.parent.stat().st_ino, True)]


def set_acl(path, kind):
    """Set user::rw-, user:12345:rw-, group::r--, mask::rw-, other::---, in Linux's encoding."""
    entries = [(0x01, 6, -1), (0x02, 6, 12345), (0x04, 4, -1), (0x10, 6, -1), (0x20, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, f"system.posix_acl_{kind}", acl)
    except AttributeError, OSError:
        pytest.skip("the file system has no POSIX ACLs")
    return acl


def test_a_replaced_file_keeps_its_acl(path):
    path.write_bytes(b"previous")
    acl = set_acl(path, "access")
    save(ID3Classifier(), path)
    assert os.getxattr(path, "system.posix_acl_access") == acl


def test_a_replaced_file_does_not_gain_the_default_acl_of_its_directory(path):
    path.write_bytes(b"previous")
    set_acl(path.parent, "default")
    save(ID3Classifier(), path)
    assert "system.posix_acl_access" not in os.listxattr(path)


def test_group_permissions_do_not_pass_to_another_group(path, monkeypatch):
    path.write_bytes(b"previous")
    try:
        os.chown(path, -1, max([*os.getgroups(), 0]) if os.geteuid() else 12345)
    except PermissionError:
        pytest.skip("needs a second group")
    if path.stat().st_gid == os.getegid():
        pytest.skip("needs a second group")
    path.chmod(0o664)
    monkeypatch.setattr(os, "chown", lambda *_: None)
    save(ID3Classifier(), path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
