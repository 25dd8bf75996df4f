# Copy this to .github/workflows/ of a repository that has the logs in logs/, this folder as requirements/,
# and Tidegate as a submodule in tidegate/. The job fails unless every requirement passes.
name: Field tests
on: [push, pull_request]

jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {lfs: true, submodules: true}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install './tidegate[logs]'
      - name: Verify
        run: requirements/verify.sh logs --junit results/junit.xml --report results/report.html
      - uses: actions/upload-artifact@v4
        if: always()
        with: {name: field-tests, path: results}
