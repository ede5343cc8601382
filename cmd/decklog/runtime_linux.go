package main

import (
	"debug/elf"
	"syscall"
)

// unmapIdleCode gives back the pages of this program that starting it has touched. Every library
// initialises itself, also those of other commands, and a service would otherwise keep all their code
// resident for good. Pages that it does use come back from the file. Failing here only costs memory.
func unmapIdleCode() {
	program, err := elf.Open("/proc/self/exe")
	if err != nil {
		return
	}
	defer program.Close()
	if program.Type != elf.ET_EXEC {
		return // A position-independent program is not at the addresses that its file names.
	}
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_W == 0 {
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, uintptr(segment.Vaddr), uintptr(segment.Memsz), syscall.MADV_DONTNEED)
		}
	}
}
