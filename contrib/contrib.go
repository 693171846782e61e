// Package contrib holds the configuration that sites copy, so that tests run the same files.
package contrib

import "embed"

// Schedulers has one directory per kind of scheduler.
//
//go:embed slurm oar pbs sge
var Schedulers embed.FS
