"""What assay.check and assay.bench give: the rows of the command's JSON."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._errors import ArgumentError
from ._harness_library import FORMATS, harness_library
from ._library import checked


@dataclass(frozen=True, repr=False)
class Result:
    """One subject on one case. `fields` has all that docs/command.md lists for a result."""

    fields: dict[str, Any]

    @property
    def subject(self) -> str:
        return str(self.fields["variant"])

    @property
    def status(self) -> str:
        """`pass`, `fail` or `skip`."""
        return str(self.fields["status"])

    @property
    def kind(self) -> str | None:
        """Of its failure, such as `wrong` or `input_changed`."""
        return str(self.fields["failure"]["kind"]) if "failure" in self.fields else None

    @property
    def message(self) -> str:
        """Why it failed or was skipped."""
        return str(self.fields.get("failure", {}).get("message") or self.fields.get("reason", ""))

    @property
    def notes(self) -> str:
        """What was left unchecked or untimed."""
        return str(self.fields.get("notes", ""))

    @property
    def theirs(self) -> str | None:
        """`pass` or `fail`, by the rule of the benchmark that the problem is from."""
        return str(self.fields["benchmark"]["status"]) if "benchmark" in self.fields else None

    @property
    def time_us(self) -> float | None:
        return float(self.fields["time_us"]["median"]) if "time_us" in self.fields else None

    @property
    def speed_up(self) -> float | None:
        """The reference's time over its own."""
        return float(self.fields["speed_up"]) if "speed_up" in self.fields else None

    def _timing(self) -> Iterator[str]:
        fields = self.fields
        yield f"{self.time_us:.4g} µs, {fields['of_limit']:.0%} of the {fields['limit']} limit"
        if self.speed_up:
            yield f"{self.speed_up:.2f}× the reference's speed"
        if fields.get("host_limited"):
            yield f"limited by the host; the device's work takes {fields['device_us']:.4g} µs"
        if fields.get("left_running"):
            yield "it leaves work running on another stream, which the time includes"

    def __repr__(self) -> str:
        case = (f"{n}={each}" for n, each in self.fields["case"].items() if each != "exact")
        parts = [self.message, *(self._timing() if self.time_us else []), self.notes]
        if self.theirs:
            parts.append(f"{self.fields['benchmark']['name']}'s rule says {self.theirs}")
        if self.fields.get("one_input"):
            parts.append("only one input was tried")
        head = " ".join(["FAIL" if self.status == "fail" else self.status, self.subject, *case])
        return f"{head}: {'; '.join(filter(None, parts))}".removesuffix(": ")


@dataclass(frozen=True, repr=False)
class Results(Sequence[Result]):
    """True if something ran, and nothing failed. `fields` is the whole of the JSON."""

    fields: dict[str, Any]
    cause: BaseException | None = field(default=None, compare=False)  # that a function raised

    def __getitem__(self, index: Any) -> Any:
        rows = self.fields["results"][index]
        return [Result(each) for each in rows] if isinstance(index, slice) else Result(rows)

    def __len__(self) -> int:
        return len(self.fields["results"])

    @property
    def failures(self) -> list[Result]:
        return [x for x in self if x.status == "fail" and not x.fields.get("known_failure")]

    @property
    def passed(self) -> bool:
        return not self.failures and any(each.status != "skip" for each in self)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(map(repr, self))

    def __repr__(self) -> str:
        """pytest shows only so much, so a failure has it all."""
        failures = self.failures
        if not failures:
            return str(self)
        more = f"; and {len(failures) - 1} more" if len(failures) > 1 else ""
        return f"FAIL: {failures[0].message} (seed={self.fields['seed']}){more}"

    def require(self) -> "Results":
        """Unless it passed, raises AssertionError with the failures and the kernel's traceback."""
        __tracebackhide__ = True
        if not self.passed:
            lines = "\n".join(map(repr, self.failures or self))
            raise AssertionError(
                f"{lines}\nTo repeat it: seed={self.fields['seed']}"
            ) from self.cause
        return self

    def write(self, path: str | os.PathLike[str]) -> None:
        """As JSON, CSV or the HTML report, by the path's ending."""
        if Path(path).suffix.lower() not in FORMATS:
            raise ArgumentError(f"{path} must end in {', '.join(FORMATS)}")
        library = harness_library()
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".json") as file:
            json.dump(self.fields, file)
            file.flush()
            handle = checked(library.assay_harness_read, os.fsencode(file.name))
        try:
            kind = FORMATS[Path(path).suffix.lower()]
            checked(library.assay_harness_write, handle, kind, os.fsencode(path))
        finally:
            library.assay_harness_free(handle)
