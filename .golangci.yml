version: "2"

run:
  build-tags: [vm, schedulers, internet, descriptions]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable: [depguard, errorlint, misspell, unconvert]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    depguard:
      rules:
        libraries:
          files: ["**/environments/**", "**/images/**", "**/pxe/**", "**/ipmi/**"]
          deny:
            - { pkg: github.com/deployer-hpc/deployer/internal/server, desc: libraries know nothing of the server }
            - { pkg: github.com/deployer-hpc/deployer/internal/deploy, desc: libraries know nothing of the server }
            - { pkg: github.com/deployer-hpc/deployer/internal/state, desc: libraries know nothing of the server }
            - { pkg: github.com/deployer-hpc/deployer/internal/site, desc: libraries know nothing of the server }
        sql:
          files: ["$all", "!**/internal/state/**", "!**/images/packages/**"] # which reads RPM's database
          deny:
            - { pkg: database/sql, desc: all SQL is in internal/state }
  exclusions:
    rules:
      # Deferred clean-up of what was only read, or is being abandoned.
      - linters: [errcheck]
        source: '^\s*defer '

formatters:
  enable: [gofmt]
