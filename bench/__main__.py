"""Run the benchmarks and print the report. Arguments go to pytest, as in ``-k predict``.

Results are saved in .benchmarks/latest.json. A successful run without arguments also regenerates
the results in docs/.
"""

import shutil
import subprocess
import sys

from bench import ROOT, report, results


def main(arguments):
    results.LATEST_PATH.parent.mkdir(exist_ok=True)
    results.LATEST_PATH.unlink(missing_ok=True)
    command = [
        *(sys.executable, "-m", "pytest", "-rsfE"),
        *("-o", "testpaths=bench", "-o", "python_files=bench_*.py"),
        *("-o", "addopts=", "-o", "filterwarnings="),
        *("--benchmark-quiet", f"--benchmark-json={results.LATEST_PATH}"),
        *arguments,
    ]
    # pytest's progress goes to stderr, which leaves only Markdown on stdout.
    status = subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode
    if not results.LATEST_PATH.exists() or results.LATEST_PATH.stat().st_size == 0:
        return status

    run = results.load_run([results.LATEST_PATH])
    print(report.render_full_report(run))
    if status == 0 and not arguments:
        shutil.copyfile(results.LATEST_PATH, results.FULL_PATH)
        report.write_docs(run)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
