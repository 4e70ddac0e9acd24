# Installation and packages. The Makefile includes this file.

PREFIX      ?= /usr/local
DESTDIR     ?=
DIST        ?= dist
ARCHES      ?= amd64 arm64
# The last tag, or else a version that sorts before every release.
VERSION     ?= $(or $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null)),0.0.0-dev)

# Releases are static. Every other target builds that way too, so that the tests run
# what is shipped, and the AWS SDK, which takes minutes, is compiled only once.
export CGO_ENABLED ?= 0

NFPM_VERSION := v2.48.0
NFPM         := .tools/nfpm-$(NFPM_VERSION)/nfpm

release_build = go build -ldflags '-s -w -X main.version=$(VERSION)'
package_arches = $(addprefix package-,$(ARCHES))

.PHONY: dist install package $(package_arches) systemd-analyze

# The end-to-end tests build the packages, and have systemd judge the unit.
test e2e soak: $(NFPM) systemd-analyze

dist: ## Build the binary, manual pages and completions that install copies
	$(release_build) -o $(DIST)/host/rotatord ./cmd/rotatord
	deploy/scripts/extras.sh $(DIST)/host/rotatord $(DIST)/extras

# After `make dist` nothing is built again, so `sudo make install` needs no Go.
$(DIST)/host/rotatord: go.mod $(shell find cmd internal -name '*.go')
	$(MAKE) dist

install: $(DIST)/host/rotatord ## Install under PREFIX (/usr/local), staged in DESTDIR
	deploy/scripts/install.sh $< $(DIST)/extras '$(DESTDIR)' '$(PREFIX)'

package: $(package_arches) ## Build a deb, an rpm and a tarball for each of ARCHES

$(package_arches): package-%: dist $(NFPM)
	rm -rf $(DIST)/$*
	GOOS=linux GOARCH=$* $(release_build) -o $(DIST)/$*/rotatord ./cmd/rotatord
	deploy/scripts/install.sh $(DIST)/$*/rotatord $(DIST)/extras $(DIST)/$* /usr
	for format in deb rpm; do \
		ARCH=$* VERSION=$(VERSION) ROOT=$(DIST)/$* $(NFPM) package -f deploy/nfpm.yaml -p $$format -t $(DIST)/ || exit; \
	done
	deploy/scripts/install.sh $(DIST)/$*/rotatord $(DIST)/extras $(DIST)/$* /usr/local
	tar -czf $(DIST)/rotatord_$(VERSION)_linux_$*.tar.gz --owner=0 --group=0 -C $(DIST)/$*/usr/local bin lib share

$(NFPM): | need-go
	GOBIN='$(abspath $(@D))' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

# conda-forge has no systemd. A container often lacks it, and there one is root.
systemd-analyze:
	@command -v $@ >/dev/null || \
		{ [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qqy --no-install-recommends systemd; } || \
		{ echo "The tests need $@. Install your system's systemd package." >&2; exit 1; }
