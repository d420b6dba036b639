"""--problem, in each format, for one solution and for many."""

import itertools
import json
import shutil
import subprocess

import pytest
from running import COMMAND, EXAMPLES, kinds, run

import assay

pytest.importorskip("torch")

KERNELBENCH, GPU_MODE, SOL = (
    EXAMPLES / "problems" / name for name in ("kernelbench", "gpu_mode", "sol_execbench")
)
SAME = "ModelNew = Model\n"


def theirs(done):
    return [row["benchmark"]["status"] for row in done.rows]


def test_kernelbench_passes_zeros_where_we_do_not():
    done = run("check", KERNELBENCH / "solutions", "--problem", KERNELBENCH / "softmax.py")
    assert (done.returncode, kinds(done), theirs(done)) == (1, ["pass", "wrong"], ["pass", "pass"])
    assert "zeros.py --problem" in done.rows[1]["failure"]["replay"]
    heading, row = (
        each for each in done.stderr.splitlines() if "theirs" in each or "  pass  pass" in each
    )
    assert heading.index("check") == row.index("pass  pass")


def test_gpu_mode_checks_its_tests_and_times_its_benchmarks():
    done = run("bench", GPU_MODE, "--problem", GPU_MODE / "task.yml", "--seconds", "0.01")
    assert kinds(done) == theirs(done) == ["pass"] * 3
    assert ["speed_up" in row for row in done.rows] == [False, False, True]
    assert done.rows[2]["case"] == {"rows": 256, "columns": 1024, "math": "exact"}


def test_a_crash_on_one_case_does_not_cost_the_next(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\ndef custom_kernel(data):\n"
        "    return os.abort() if len(data[0]) == 3 else data[0].mean(1) + 0.1\n"
    )
    done = run("check", tmp_path / "mine.py", "--problem", GPU_MODE)
    assert (kinds(done), theirs(done)) == (["did_not_run", "wrong"], ["fail", "fail"])
    assert done.rows[1]["benchmark"]["message"] == "the means are not within 1e-3"


def test_sol_execbench_takes_settings():
    done = run("check", SOL, "--problem", SOL, "rows=2,5")
    assert kinds(done) == theirs(done) == ["pass"] * 2
    assert [row["case"]["rows"] for row in done.rows] == [2, 5]


def test_flashinfers_layout_and_stored_inputs(tmp_path):
    import torch
    from safetensors.torch import save_file

    for name in "definitions/norm", "workloads/norm", "blob", "solutions":
        (tmp_path / name).mkdir(parents=True)
    shutil.copy(SOL / "definition.json", tmp_path / "definitions/norm/rms_norm_f16.json")
    save_file({"w": torch.full([384], 2.0).half()}, tmp_path / "blob/w.safetensors")
    workload = json.loads((SOL / "workload.jsonl").read_text().splitlines()[0])
    stored = {"type": "safetensors", "path": "./blob/w.safetensors", "tensor_key": "w"}
    workload["inputs"]["weight"] = stored
    (tmp_path / "workloads/norm/rms_norm_f16.jsonl").write_text(json.dumps({"workload": workload}))
    source = "import torch\ndef f(x, w, eps):\n    return 2 * torch.rms_norm(x, [384], eps=eps)"
    spec = {"entry_point": "src/main.py::f", "destination_passing_style": False}
    solution = {"definition": "rms_norm_f16", "spec": spec}
    solution["sources"] = [{"path": "src/main.py", "content": source}]
    (tmp_path / "solutions/a.json").write_text(json.dumps(solution))
    solution["sources"].append({"path": "../../outside.py", "content": "1"})
    (tmp_path / "solutions/b.json").write_text(json.dumps(solution))
    done = run("check", tmp_path / "solutions", "--problem", tmp_path)
    assert kinds(done) == ["pass", "did_not_run"]
    assert done.rows[0]["benchmark"] == {"name": "FlashInfer-Bench", "status": "pass"}
    assert "outside its folder" in done.rows[1]["failure"]["message"]


def test_a_folder_of_solutions_meets_a_folder_of_problems(tmp_path):
    for name in "level1", "level2", "runs":
        (tmp_path / name).mkdir()
    shutil.copy(KERNELBENCH / "softmax.py", tmp_path / "level1/7_Softmax.py")
    (tmp_path / "level2/7_Broken.py").write_text("def get_inputs(): ...\nimport missing_module")
    solutions = {
        "level_1_problem_7_sample_0_kernel.py": "while True: ...",
        "level_1_problem_7_sample_1_kernel.py": SAME,
        "level_1_problem_8_sample_0_kernel.py": SAME,
        "level_2_problem_7_sample_0_kernel.py": SAME,
    }
    for name, text in solutions.items():
        (tmp_path / "runs" / name).write_text(text)
    # Long enough for PyTorch to be imported on a busy machine.
    done = run("check", tmp_path / "runs", "--problem", tmp_path, "--timeout", "20")
    assert (done.returncode, kinds(done)) == (1, ["did_not_run", "pass", "skip", "skip"])
    assert "timed out" in done.rows[0]["failure"]["message"]
    assert "missing_module" in done.rows[3]["reason"]
    (tmp_path / "all.json").write_text(done.stdout)
    subprocess.run([COMMAND, "report", "all.json", "-o", "all.html"], cwd=tmp_path, check=True)
    assert (tmp_path / "all.html").read_text().count("_kernel.py</td>") == len(solutions)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([SOL, "--problem", "nowhere"], "cannot read nowhere"),
        ([SOL, "--problem", EXAMPLES / "kernels"], "is no problem of KernelBench"),
        ([SOL, "--problem", SOL, "row=3"], "the problem has no 'row'; it has rows"),
        (["mine.cu", "--problem", SOL], "mine.cu is no solution"),
        ([GPU_MODE / "submission.py"], "a solution needs --problem"),
    ],
)
def test_bad_usage(words, message):
    done = run("check", *words)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_a_dask_cluster_runs_one_job_at_a_time_on_a_device(tmp_path):
    distributed = pytest.importorskip("distributed")
    log = tmp_path / "log"
    logging = (
        "class ModelNew(Model):\n    def forward(self, x):\n"
        f"        print(__file__, file=open({str(log)!r}, 'a'))\n"
        "        __import__('time').sleep(0.1)\n        return super().forward(x)\n"
    )
    for name, text in {"a": logging, "b": logging, "c": "__import__('os').abort()"}.items():
        (tmp_path / f"{name}.py").write_text(text)
    options = {"n_workers": 3, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(host="127.0.0.1", **options) as client:  # on a local cluster
        executor = client.get_executor()
        results = assay.check(tmp_path, problem=KERNELBENCH / "softmax.py", executor=executor)
    assert [each.kind for each in results] == [None, None, "did_not_run"]
    assert len(list(itertools.groupby(log.read_text().splitlines()))) == 2
    results.write(tmp_path / "report.html")
    assert "Aborted" in (tmp_path / "report.html").read_text()
