from tests.live.cli import document, fabriclab


def test_a_machine_that_runs_these_tests_is_ready():
    assert "can run labs here" in fabriclab("doctor").stdout


def test_a_root_file_system_without_frr_gets_the_same_advice_from_doctor_and_run(tmp_path):
    report = document("doctor", "--frr", tmp_path, status=1)
    (lacking,) = (each for each in report["requirements"] if each["status"] == "failed")
    assert (report["status"], lacking["name"]) == ("failed", "FRR")
    assert lacking["advice"] in fabriclab("run", "leaf-spine", "--frr", tmp_path, status=2).stderr
