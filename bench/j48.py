"""Runs Weka's J48 from the jar of Debian's ``weka`` package, or from WEKA_JAR."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

JAR = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))


def write_arff(split, directory):
    """Write the training and test sets, with categories as integer codes. Return both paths."""
    frame = pd.concat([split.X_train, split.X_test], ignore_index=True)
    frame["target"] = pd.Categorical([*split.y_train, *split.y_test])
    header = ["@relation table"]
    for index, name in enumerate(frame):
        kind = "numeric"
        if name in frame.select_dtypes(exclude="number"):
            column = frame[name].astype("category").cat
            kind = "{" + ",".join(map(str, range(len(column.categories)))) + "}"
            frame[name] = column.codes.astype("Int32").where(column.codes >= 0)
        header.append(f"@attribute x{index} {kind}")
    paths, n_train = [directory / "train.arff", directory / "test.arff"], len(split.y_train)
    for path, rows in zip(paths, (frame[:n_train], frame[n_train:]), strict=True):
        data = rows.to_csv(header=False, index=False, na_rep="?")
        path.write_text("\n".join([*header, "@data", data]))
    return paths


def make_j48_runner(split, directory):
    """Return a function that runs J48 and returns its reported build time and test accuracy."""
    if not JAR.exists() or not shutil.which("java"):
        pytest.skip(f"needs java and {JAR}; WEKA_JAR sets its location")
    train, test = write_arff(split, directory)
    command = ["java", "-Xmx4g", "-cp", JAR, "weka.classifiers.trees.J48", "-t", train, "-T", test]

    def run_j48():
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        seconds = re.search(r"Time taken to build model: ([\d.]+)", report)[1]
        percent = re.findall(r"Correctly Classified Instances +\S+ +([\d.]+)", report)[-1]
        return {"seconds": float(seconds), "score": float(percent) / 100}

    return run_j48
