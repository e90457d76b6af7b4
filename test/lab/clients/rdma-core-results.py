# SPDX-License-Identifier: MIT
"""usage: rdma-core-results.py DIRECTORY [OPTION]...

Runs rdma-core's tests from DIRECTORY and prints one line for each, so that two runs can be compared.
"""
import os
import random
import sys
import time
import unittest

directory = sys.argv.pop(1)
sys.path[:0] = [directory, os.path.dirname(directory)]
import args_parser
import tests
from tests.utils import send


def send_and_wait(*args, **options):
    send(*args, **options)
    time.sleep(0.2)


class LineResult(unittest.TestResult):
    def startTest(self, test):
        # The tests draw sizes and flags at random, and some skip or fail depending on the values.
        random.seed(test.id())
        # This one expects a send to complete at once, and so races with Soft-RoCE's worker.
        tests.utils.send = send_and_wait if test.id().endswith('test_resize_cq') else send

    def addSuccess(self, test):
        print(f'{test.id()}: passed')

    def addSkip(self, test, reason):
        print(f'{test.id()}: skipped: {reason}')

    def addError(self, test, error):
        print(f'{test.id()}: failed: {error[0].__name__} {getattr(error[1], "error_code", "")}')

    addFailure = addError

    def addSubTest(self, test, subtest, error):
        if error:
            self.addError(subtest, error)


args_parser.parser.parse_args()
unittest.defaultTestLoader.loadTestsFromModule(tests).run(LineResult())
