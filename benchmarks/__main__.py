import argparse
import sys

from benchmarks import in_python, on_files, on_kafka, on_spark, operating
from benchmarks.measuring import Bench

PARTS = {
    "kafka": on_kafka.kafka,
    "formats": on_kafka.formats,
    "variants": on_kafka.variants,
    "features": on_kafka.features,
    "state": operating.large_state,
    "files": on_files.files,
    "wide": on_files.wide,
    "forms": on_files.forms,
    "python": in_python.python,
    "columns": on_files.columns,
    "latency": operating.latency,
    "start": operating.start_up,
}
EXTRA_PARTS = {"spark": on_spark.spark}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all. Or spark")
parser.add_argument("--only", action="append", metavar="TEXT", help="the rows whose work has this text; repeatable")
parser.add_argument("--runs", type=int, default=3)
parser.add_argument("--scale", type=float, default=1, help="shrink every input, for a quick look")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS | EXTRA_PARTS):
    parser.error(f"there is no part {', '.join(sorted(unknown))}")

with Bench(options.runs, options.scale, options.only, on_kafka.warm_up) as bench:
    for part in options.parts or PARTS:
        (PARTS | EXTRA_PARTS)[part](bench)
if not bench.heading:
    parser.error("--only matches no row")
print(f"\n{bench.short} short of target." if bench.short else "\nEvery target holds.")
sys.exit(bool(bench.short))
