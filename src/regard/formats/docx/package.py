"""The zip archive that a Word document is, and which of its members hold text."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from copy import copy
from typing import BinaryIO
from urllib.parse import unquote

from regard.errors import RegardError
from regard.files import reporting
from regard.formats import xml
from regard.text.source import MAX_SOURCE_BYTES, Source, source_of

MAX_BYTES = 512 * 2**20  # zipped or not
MAX_MEMBERS = 10_000

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_MEMBER = b"PK\x01\x02"
_ENCRYPTED = "the document is encrypted; open it in Word, remove the password and save it again"
_RESAVE = "open it in Word or LibreOffice and save it as .docx"


class Package:
    def __init__(self, stream: BinaryIO, name: str) -> None:
        self._name = name
        self._xml_bytes = 0
        with reporting("read", name):
            self._data = stream.read(MAX_BYTES + 1)
        self._check_outside()
        try:
            with zipfile.ZipFile(io.BytesIO(self._data)) as archive:
                self._comment, self._infos = archive.comment, archive.infolist()
                self._check_members()
                # Asking for the stated size, no more is ever unpacked, even if that is a lie.
                self._members = {i.filename: archive.open(i).read(i.file_size + 1) for i in self._infos}
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError):
            raise self.error(f"the file is damaged, or is no Word document; {_RESAVE}") from None
        self._spellings = {member.lower(): member for member in self._members}

    def error(self, message: str) -> RegardError:
        return RegardError(f"{self._name}: {message}")

    def related(self, member: str) -> Iterator[tuple[str, str]]:
        """The kinds and names of the members that this one refers to; for "", that the archive does."""
        folder, name = posixpath.split(member)
        if listing := self._spellings.get(posixpath.join(folder, "_rels", f"{name}.rels").lower()):
            for relation in self.parse(listing)[1].elements("Relationship"):
                path = posixpath.join("/", folder, unquote(relation.attributes.get("Target", "")))
                target = self._spellings.get(posixpath.normpath(path).lstrip("/").lower())
                if target and relation.attributes.get("TargetMode") != "External":
                    yield relation.attributes.get("Type", "").rpartition("/")[2], target

    def parse(self, member: str) -> tuple[Source, xml.Element]:
        data, place = self._members[member], f"{self._name} ({member})"
        self._xml_bytes += len(data)
        if self._xml_bytes > MAX_SOURCE_BYTES:
            raise self.error(f"its text unzips to more than {MAX_SOURCE_BYTES // 2**20} MiB of XML; split it")
        source = source_of(data, place, declared=xml.declared_encoding(data) or "utf-8")
        return source, xml.parse(source.text, place)

    def with_members(self, replacements: Mapping[str, bytes]) -> bytes:
        if all(data == self._members[member] for member, data in replacements.items()):
            return self._data
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.comment = self._comment
            for info in self._infos:
                archive.writestr(copy(info), replacements.get(info.filename, self._members[info.filename]))
        return buffer.getvalue()

    def _check_outside(self) -> None:
        if self._data.startswith(_OLD_OFFICE):
            if "EncryptedPackage".encode("utf-16-le") in self._data:
                raise self.error(_ENCRYPTED)
            raise self.error(f"this is an old .doc file (Word 97 to 2003); {_RESAVE}")
        if len(self._data) > MAX_BYTES:
            raise self.error(f"a Word document may have {MAX_BYTES // 2**20} MiB; split it")
        # Counted before zipfile lists them, which would take long.
        if self._data.count(_MEMBER) > MAX_MEMBERS:
            raise self.error(f"the archive has more than {MAX_MEMBERS:,} members; split the document")

    def _check_members(self) -> None:
        if sum(info.file_size for info in self._infos) > MAX_BYTES:
            raise self.error(f"it unzips to more than {MAX_BYTES // 2**20} MiB; split it")
        if any(info.flag_bits & 1 for info in self._infos):
            raise self.error(_ENCRYPTED)
        methods = {info.compress_type for info in self._infos} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
        if methods or len({info.filename for info in self._infos}) < len(self._infos):
            raise zipfile.BadZipFile
