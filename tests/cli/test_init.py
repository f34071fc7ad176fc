import subprocess
import sys
from pathlib import Path

from fabriclab.labfile.load import load_lab
from tests.labfile.labs import write


def init(folder, *words):
    command = [Path(sys.executable).with_name("fabriclab"), "init", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_the_starter_file_is_a_valid_lab(tmp_path):
    assert init(tmp_path, "--name", "no").returncode == 0
    lab = load_lab(str(tmp_path / "lab.yml"))
    assert (lab.name, len(lab.scenarios)) == ("no", 2)


def test_nothing_is_written_if_any_file_exists(tmp_path):
    sheet = "from,to\na:swp1,b:swp1"
    write(tmp_path, {"c/a.conf": "vrf red", "c/b.conf": "", "links.csv": sheet, "out/lab.yml": "mine"})
    words = ["--from-configs", "c", "--links", "links.csv", "--out"]
    refused = init(tmp_path, *words, "out")
    assert (refused.returncode, "out/lab.yml already exists" in refused.stderr) == (2, True)
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]
    written = init(tmp_path, *words, "new")
    assert (written.returncode, [path.name for path in (tmp_path / "new").iterdir()]) == (0, ["lab.yml"])
    assert 'configs: "../c"\ncabling: "../links.csv"\n' in (tmp_path / "new/lab.yml").read_text()


def test_configs_need_cabling(tmp_path):
    write(tmp_path, {"in/c/a.conf": ""})
    result = init(tmp_path, "--from-configs", "in/c")
    assert (result.returncode, "--links" in result.stderr, (tmp_path / "lab.yml").exists()) == (2, True, False)
