"""An exception for each assay_status."""


class Error(Exception):
    """What the library reports, in one line that names the cause."""


class ArgumentError(Error, ValueError):
    """A shape, range, type or name that makes no sense."""


class UnsupportedError(Error):
    """A valid call that this device or variant does not take."""


class NoDeviceError(Error):
    """The device is missing, or cannot be used."""


class OutOfMemoryError(Error, MemoryError):
    """On the host or on the device."""


class FileError(Error):
    """A file could not be read or written."""


class CompileError(Error):
    """A kernel did not compile."""


class DeviceError(Error):
    """The driver failed, or a kernel faulted."""


BY_STATUS: dict[int, type[Error]] = {
    1: ArgumentError,
    2: UnsupportedError,
    3: NoDeviceError,
    4: OutOfMemoryError,
    5: FileError,
    6: CompileError,
    7: DeviceError,
}
