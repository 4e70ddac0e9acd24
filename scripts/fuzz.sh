#!/bin/sh
# Runs every fuzz target for a time, such as 1m. go test takes only one at once.
set -eu

grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' cmd internal | while IFS=: read -r file target; do
	go test "./$(dirname "$file")" -run '^$' -fuzz "^${target#func }\$" -fuzztime "$1" -fuzzminimizetime 1s </dev/null
done
