"""Creates the driver for an instrument's settings, and locks the hardware while it is in use."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from filelock import FileLock, Timeout

from labctl.errors import InputError, InstrumentError
from labctl.instruments.spectrometer import HardwareSpectrometer, Spectrometer
from labctl.settings.instruments import Instrument
from labctl.settings.sample import Sample

# Shared by all users of a computer, unlike the per-user temporary directory.
LOCK_DIRECTORY = Path(os.environ["PROGRAMDATA"] if os.name == "nt" else "/tmp", "labctl-locks")


class DeviceLockedError(InstrumentError):
    """Another labctl process is using the hardware."""


def create_driver(instrument: Instrument, sample: Sample, seed: int) -> Spectrometer:
    """Return the driver of `instrument`, which connects on first use. Only a virtual one uses `sample` and `seed`."""
    if instrument.kind == "virtual":
        from labctl.instruments.virtual import VirtualSpectrometer

        return VirtualSpectrometer(instrument, sample, seed)
    if driver := _create_hardware_driver(instrument):
        return driver
    raise InputError("a manual instrument is run by hand: write its programs with labctl program")


@contextmanager
def open_spectrometer(instrument: Instrument, sample: Sample, seed: int) -> Iterator[Spectrometer]:
    """Yield the driver of `create_driver`, with the hardware locked against other processes."""
    with _lock_instrument(instrument), closing(create_driver(instrument, sample, seed)) as driver:
        yield driver


def stop_instrument(instrument: Instrument) -> None:
    """Stop what a killed labctl process left running on `instrument`, unless another labctl is now using it.

    Raises `InstrumentError` if the instrument does not confirm the stop.
    """
    if driver := _create_hardware_driver(instrument):
        with suppress(DeviceLockedError), _lock_instrument(instrument), closing(driver):
            driver.stop_pending_acquisition()


def _create_hardware_driver(instrument: Instrument) -> HardwareSpectrometer | None:
    match instrument.kind:
        case "topspin":
            from labctl.instruments.topspin import TopSpinSpectrometer

            return TopSpinSpectrometer(instrument)
        case "visa":
            from labctl.instruments.visa import VisaSpectrometer

            return VisaSpectrometer(instrument)
        case "spinq":
            from labctl.instruments.spinq import SpinQSpectrometer

            return SpinQSpectrometer(instrument)
    return None


@contextmanager
def _lock_instrument(instrument: Instrument) -> Iterator[None]:
    with ExitStack() as stack:
        for device in _list_devices(instrument):
            stack.enter_context(_lock_device(device))
        yield


def _list_devices(instrument: Instrument) -> list[str]:
    """Return canonical names of the hardware, since several instrument files may describe the same device."""
    match instrument.kind:
        case "topspin":
            return [f"the TopSpin in {os.path.normcase(instrument.installation)}"]
        case "visa":
            from labctl.instruments.visa.connection import resolve_address

            devices = (instrument.generator, instrument.scope)
            return sorted({f"the instrument at {resolve_address(device)}" for device in devices})
        case "spinq":
            from labctl.instruments.spinq.connection import resolve_address as resolve_spinq_address

            return [f"the SpinQ at {resolve_spinq_address(instrument)}"]
    return []


@contextmanager
def _lock_device(device: str) -> Iterator[None]:
    """Hold an operating-system lock, which is released even if the process is killed."""
    with suppress(FileExistsError):
        LOCK_DIRECTORY.mkdir()
        LOCK_DIRECTORY.chmod(0o777)
    path = LOCK_DIRECTORY / f"{sha256(device.encode()).hexdigest()[:32]}.lock"
    lock = FileLock(path, mode=0o666, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise DeviceLockedError(f"another labctl is using {device}; wait until it ends, or stop it") from None
    try:
        yield
    finally:
        lock.release()
