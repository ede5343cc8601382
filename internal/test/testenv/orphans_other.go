//go:build !linux

package testenv

import "syscall"

// childAttributes keeps Ctrl-C from reaching a child before its parent can stop things in order.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
