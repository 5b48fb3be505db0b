//go:build !race

package jq

import (
	"fmt"
	"os"
	"syscall"
)

// limitMemory has the kernel refuse more, which ends the process before one large allocation is ever filled.
func limitMemory(more uint64) error {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var other, dataPages uint64
	if _, err := fmt.Sscan(string(statm), &other, &other, &other, &other, &other, &dataPages); err != nil {
		return err
	}
	limit := dataPages*uint64(os.Getpagesize()) + more
	return syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit})
}
