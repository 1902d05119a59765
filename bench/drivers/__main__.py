"""A measured process: takes a job as JSON, and prints its figures as JSON."""

import json
import sys

from bench.drivers.measuring import perform
from bench.workloads import Job

if __name__ == "__main__":
    print(json.dumps(perform(Job.from_json(sys.argv[1]))))
