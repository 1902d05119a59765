"""Run one workload on Wakeline in this very process, where a profiler can see it."""

import sys
from pathlib import Path

from bench import options
from bench.contenders import VARIANTS
from bench.drivers.measuring import perform
from bench.report import MEASURES, rounded
from bench.trials import NewProcess, mock_fell_behind, run_trial
from bench.workloads import Workload


def main() -> None:
    drivers = {variant.name: variant.driver for variant in VARIANTS}
    parser = options.new_parser("python -m bench.solo", __doc__)
    parser.add_argument("workload", type=Workload, choices=list(Workload))
    parser.add_argument("--variant", choices=drivers, default=VARIANTS[0].name)
    args = parser.parse_args()
    driver = drivers[args.variant]
    with options.open_scratch(args.cache) as scratch:
        first = Workload.LONG_SESSION if args.workload is Workload.REOPEN else Workload.COLD_START
        run_trial(driver, first, args.scale, Path(scratch), NewProcess(Path(sys.executable)))
        figures = run_trial(driver, args.workload, args.scale, Path(scratch), perform)
    if mock_fell_behind(figures):
        print("the mock fell behind its schedule, so events came in bursts", file=sys.stderr)
    for measure in MEASURES:
        if measure.workload is args.workload and measure.figure in figures:
            print(f"{measure.title}: {rounded(figures[measure.figure])}")


if __name__ == "__main__":
    main()
