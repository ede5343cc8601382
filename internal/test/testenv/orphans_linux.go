package testenv

import "syscall"

// childAttributes makes a child die with a test that crashes, and keeps Ctrl-C
// from reaching it before its parent can stop things in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
