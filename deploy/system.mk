.PHONY: test-system

SYSTEM_DIST := .tools/system/dist

# Installs the deb under real systemd, in a container. It needs root.
# Some of the tests: make test-system RUN=BootScript
test-system: need-go
	@scripts/system-image.sh
	@scripts/tools.sh lab
	rm -rf $(SYSTEM_DIST)
	$(MAKE) package DIST=$(SYSTEM_DIST) ARCHES=$$(go env GOARCH)
	go test ./e2e -tags system -count=1 -parallel=1 -timeout=45m -v -run='^TestSystem$(RUN)' -exec='"$(CURDIR)/scripts/system-sandbox.sh"'
