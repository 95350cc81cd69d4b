import csv


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def shifts_of(folder):
    return [[float(row[f"shift_{axis}_mm"]) for axis in "ras"] for row in rows_of(folder / "shifts.csv")]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}
