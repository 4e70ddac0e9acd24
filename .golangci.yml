version: "2"

run:
  allow-serial-runners: true
  timeout: 20m
  build-tags: [live, system]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # Packages decide and explain are pure: no context, no port and no clock.
    depguard:
      rules:
        pure:
          files: ["**/internal/rotation/decide/*.go", "**/internal/rotation/explain/*.go", "!$test"]
          deny:
            - { pkg: context, desc: "a decision waits for nothing" }
            - { pkg: io, desc: "a decision does no I/O" }
            - { pkg: math/rand, desc: "the same values lead to the same decision" }
            - { pkg: net, desc: "a decision does no I/O" }
            - { pkg: os, desc: "a decision does no I/O" }
            - { pkg: github.com/rotatord/rotatord/internal/rotation/port, desc: "ask for it with a Need" }
            - { pkg: github.com/rotatord/rotatord/internal/rotation/step, desc: "calls run from step to decide" }
    forbidigo:
      forbid:
        - { pattern: '^time\.(Now|Since|Until|Sleep|After|NewTimer|NewTicker)$', msg: "the time is Observed.Now" }
    errcheck:
      # A failed write to the terminal has nowhere to be reported.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - { linters: [forbidigo], path-except: "internal/rotation/(decide|explain)/" }

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
