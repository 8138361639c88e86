import pytest

RACE = "compare --example binary --solver search --beta 2 5 --starts 2 --max-steps 200"


def test_it_prints_a_row_for_each_point_and_draws(ibjax_command, tmp_path):
    rows = ibjax_command(f"{RACE} --format json --plot race.png").json
    assert [row["lam"] for row in rows] == pytest.approx([2 / 3, 5 / 6])
    assert all(
        row["arrived"] == 2 and row["distance"] < 1e-8 and row["learning_rate"] is None for row in rows
    )
    assert (tmp_path / "race.png").read_bytes().startswith(b"\x89PNG")


def test_the_table_goes_to_standard_output_alone(ibjax_command):
    result = ibjax_command(RACE)
    header, *rows = result.out.splitlines()
    assert result.status == 0 and {"steps_to_target", "seconds"} < {*header.split()} and len(rows) == 2
    assert "best known" in result.err


@pytest.mark.parametrize("options", ["--solver newton", "--starts 0", "--max-steps 999999999", "--lam 2"])
def test_bad_options_exit_with_2(ibjax_command, options):
    result = ibjax_command(f"compare --example binary {options}")
    assert (result.status, result.out) == (2, "") and result.err
