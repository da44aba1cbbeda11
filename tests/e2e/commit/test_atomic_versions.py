"""A version appears whole or not at all."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from rig.files import list_tree, parquet, read_tree, write_tree
from rig.mount import run
from rig.tools import wait_until


def ten_files(label):
    return {f"{label}-{i}.parquet": parquet({"id": [i], "label": [label]}) for i in range(10)}


def ten_rows(label):
    return [{"id": i, "label": label} for i in range(10)]


def shell(script, *arguments):
    subprocess.run(["bash", "-ec", script, "bash", *arguments], check=True, timeout=120)


@pytest.mark.lakes("local", "s3")
def test_readers_see_the_whole_old_list_or_the_whole_new_one(lake, mount, tmp_path):
    dataset = lake.dataset()
    m, elsewhere = mount(lake), mount(lake, refresh=0.1)
    old, new = ten_files("old"), ten_files("new")
    m.publish(dataset, old)
    wait_until((elsewhere / dataset).exists, "the other mount to see the dataset")
    stop = threading.Event()

    def watch(mounted, history):
        while not stop.is_set():
            names = sorted(os.listdir(mounted / dataset / "current"))
            if history[-1:] != [names]:
                history.append(names)

    histories = {m: [], elsewhere: []}
    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(watch, *pair) for pair in histories.items()]
        try:
            wait_until(lambda: all(histories.values()), "the readers to start")
            script = """mkdir "$1/staging/new"
                        cp "$2"/*.parquet "$1/staging/new/"
                        echo 'publish new files=10 message="Ten new files"' > "$1/control" """
            shell(script, m / dataset, write_tree(tmp_path / "out", new))
            assert read_tree(m / dataset / "current") == new
            wait_until(lambda: all(len(h) > 1 for h in histories.values()), "the new version")
        finally:
            stop.set()
            for reader in readers:
                reader.result()

    assert list(histories.values()) == [[sorted(old), sorted(new)]] * 2
    assert os.listdir(m / dataset / "staging") == []
    assert lake.rows(dataset) == ten_rows("new")


@pytest.mark.lakes("local", "s3")
def test_a_writer_killed_after_six_files_changes_nothing(lake, mount, tmp_path):
    dataset = lake.dataset()
    m = mount(lake)
    published = m.publish(dataset, ten_files("old"))
    objects = lake.objects()
    script = """mkdir "$1/staging/new"
                for i in 0 1 2 3 4 5 6 7 8 9; do
                    if [ $i = 6 ]; then exec 3> "$1/control"; kill -9 $$; fi
                    cp "$2/new-$i.parquet" "$1/staging/new/"
                done
                echo 'publish new files=10' > "$1/control" """
    with pytest.raises(subprocess.CalledProcessError) as death:
        shell(script, m / dataset, write_tree(tmp_path / "out", ten_files("new")))
    assert death.value.returncode == -signal.SIGKILL

    m.remount()
    assert len(list_tree(m / dataset / "staging/new")) == 6
    assert m.snapshots(dataset) == {published}
    assert read_tree(m / dataset / "current") == ten_files("old")
    assert lake.objects() == objects
    assert lake.rows(dataset) == ten_rows("old")

    m.control(dataset, "abort new")
    assert os.listdir(m / dataset / "staging") == []


@pytest.mark.lakes("s3")
def test_the_publish_command_appends_a_directory(lake, mount, tmp_path):
    dataset = lake.dataset()
    m = mount(lake, foreground=False)
    for number, arguments in ((1, []), (2, ["mode=append", "message=More rows"])):
        files = {f"{number}.parquet": pa.table({"id": [number]})}
        directory = write_tree(tmp_path / str(number), files)
        result = run("publish", m / dataset, directory, *arguments, check=True)
        assert str(lake.load(dataset).current_snapshot().snapshot_id) in result.stdout
    assert list_tree(m / dataset / "current") == ["1.parquet", "2.parquet"]
    assert lake.rows(dataset) == [{"id": 1}, {"id": 2}]


def test_a_finished_stage_holds_no_descriptor(lake, mount):
    dataset = lake.dataset()
    m = mount(lake)

    def descriptors():
        return len(os.listdir(f"/proc/{m.pid}/fd"))

    m.publish(dataset, {"first": "0"})
    before = descriptors()
    for number in range(10):
        m.publish(dataset, {"directory/file": str(number)})
        m.stage(dataset, f"unwanted{number}", {"directory/file": ""})
        m.control(dataset, f"abort unwanted{number}")
    wait_until(lambda: descriptors() <= before, "the stages' descriptors to close", timeout=20)
