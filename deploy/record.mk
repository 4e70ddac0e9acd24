.PHONY: record

# Records again the real plans and states that the tests of internal/check and
# internal/terraform read.
record: tools
	go run ./internal/check/record
