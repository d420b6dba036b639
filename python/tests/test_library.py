import ctypes
import inspect
import subprocess
import sys

import numpy
import pytest

import assay
from assay import _library, _ops


def test_structs_have_the_sizes_that_the_headers_give():
    structs = {
        "assay_error": _library.ErrorStruct,
        "assay_device_info": _library.DeviceInfoStruct,
        "assay_device_options": _library.DeviceOptionsStruct,
        "assay_tensor": _library.TensorStruct,
        "assay_op": _library.OpStruct,
        "assay_dispatch_info": _library.DispatchInfoStruct,
    }
    assert {name: ctypes.sizeof(each) for name, each in structs.items()} == _ops.STRUCT_BYTES


def test_the_library_exports_only_its_own_names():
    command = ["nm", "--dynamic", "--defined-only", _library.library._name]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    names = [line.split()[-1] for line in lines]
    assert "assay_run" in names
    assert [name for name in names if not name.startswith("assay_")] == []


@pytest.mark.parametrize("op", assay.OPS.values(), ids=assay.OPS)
def test_each_op_is_a_method_with_every_field(op):
    fields = {each.name for each in [*op.operands, *op.parameters]}
    taken = inspect.signature(getattr(assay.Batch, op.name)).parameters
    assert taken.keys() == fields | {"self", "options"}


def test_devices(cpu):
    assert "cpu:0" in [each.id for each in assay.devices() if not each.unavailable]
    assert (cpu.info.backend, cpu.info.compute_units) == ("cpu", 2)
    with pytest.raises(assay.NoDeviceError, match="the back ends are"):
        assay.Device("abacus")
    with pytest.raises(assay.UnsupportedError, match="no streams"), cpu.use_stream(1):
        pass


@pytest.mark.skipif(sys.platform != "linux", reason="it takes the Metal simulator")
def test_a_kernel_that_is_passed_over_is_a_warning(monkeypatch, tmp_path):
    monkeypatch.setenv("ASSAY_METAL_MAC", "wrong=matmul/simdgroup_rows")
    device = assay.Device("metal", cache_directory=tmp_path)
    x, w = (device.upload(numpy.ones((rows, 64), "f")) for rows in (1, 8))
    out = device.empty((1, 8))
    with pytest.warns(UserWarning, match="simdgroup_rows is wrong on this Mac"):
        device.matmul(x, w=w, out=out)
    assert (out.numpy() == 64).all()
