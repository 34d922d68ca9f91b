"""System calls by what they are needed for, with their numbers on (x86_64, aarch64)."""

# fmt: off
COMPUTING = {
    "read": (0, 63), "write": (1, 64), "close": (3, 57), "stat": (4, None), "fstat": (5, 80),
    "lstat": (6, None), "poll": (7, None), "lseek": (8, 62), "mmap": (9, 222), "mprotect": (10, 226),
    "munmap": (11, 215), "brk": (12, 214), "rt_sigaction": (13, 134), "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139), "pread64": (17, 67), "pwrite64": (18, 68), "readv": (19, 65),
    "writev": (20, 66), "access": (21, None), "select": (23, None), "sched_yield": (24, 124),
    "mremap": (25, 216), "madvise": (28, 233), "dup": (32, 23), "dup2": (33, None), "nanosleep": (35, 101),
    "alarm": (37, None), "setitimer": (38, 103), "getpid": (39, 172), "exit": (60, 93), "uname": (63, 160),
    "fsync": (74, 82), "ftruncate": (77, 46), "getcwd": (79, 17), "chdir": (80, 49), "rename": (82, None),
    "mkdir": (83, None), "rmdir": (84, None), "unlink": (87, None), "readlink": (89, None),
    "gettimeofday": (96, 169), "getrusage": (98, 165), "sysinfo": (99, 179), "times": (100, 153),
    "getuid": (102, 174), "getgid": (104, 176), "geteuid": (107, 175), "getegid": (108, 177),
    "getppid": (110, 173), "sigaltstack": (131, 132), "gettid": (186, 178), "futex": (202, 98),
    "sched_getaffinity": (204, 123), "getdents64": (217, 61), "restart_syscall": (219, 128),
    "clock_gettime": (228, 113), "clock_getres": (229, 114), "clock_nanosleep": (230, 115),
    "exit_group": (231, 94), "mkdirat": (258, 34), "newfstatat": (262, 79), "unlinkat": (263, 35),
    "renameat": (264, 38), "readlinkat": (267, 78), "faccessat": (269, 48), "pselect6": (270, 72),
    "ppoll": (271, 73), "set_robust_list": (273, 99), "dup3": (292, 24), "getrandom": (318, 278),
    "statx": (332, 291), "rseq": (334, 293), "faccessat2": (439, 439),
}
# For interpreters, compilers and shells. Landlock guards those that take a path, and the calls on a
# socket are of no use without one.
TOOLS = {
    "pipe": (22, None), "msync": (26, 227), "mincore": (27, 232), "pause": (34, None),
    "getitimer": (36, 102), "sendfile": (40, 71), "connect": (42, 203), "accept": (43, 202),
    "sendto": (44, 206), "recvfrom": (45, 207), "sendmsg": (46, 211), "recvmsg": (47, 212),
    "shutdown": (48, 210), "bind": (49, 200), "listen": (50, 201), "getsockname": (51, 204),
    "getpeername": (52, 205), "setsockopt": (54, 208), "getsockopt": (55, 209), "fork": (57, None),
    "vfork": (58, None), "execve": (59, 221), "wait4": (61, 260), "flock": (73, 32), "fdatasync": (75, 83),
    "getdents": (78, None), "fchdir": (81, 50), "creat": (85, None), "link": (86, None),
    "symlink": (88, None), "umask": (95, 166), "getrlimit": (97, 163), "getpgrp": (111, None),
    "getgroups": (115, 158), "getresuid": (118, 148), "getresgid": (120, 150), "getpgid": (121, 155),
    "getsid": (124, 156), "capget": (125, 90), "rt_sigpending": (127, 136), "rt_sigtimedwait": (128, 137),
    "rt_sigsuspend": (130, 133), "mknod": (133, None), "personality": (135, 92), "statfs": (137, 43),
    "fstatfs": (138, 44), "getpriority": (140, 141), "sched_getparam": (143, 121),
    "sched_getscheduler": (145, 120), "sched_get_priority_max": (146, 125),
    "sched_get_priority_min": (147, 126), "mlock": (149, 228), "munlock": (150, 229), "prctl": (157, 167),
    "arch_prctl": (158, None), "setrlimit": (160, 164), "readahead": (187, 213), "getxattr": (191, 8),
    "lgetxattr": (192, 9), "fgetxattr": (193, 10), "time": (201, None), "epoll_create": (213, None),
    "set_tid_address": (218, 96), "fadvise64": (221, 223), "timer_create": (222, 107),
    "timer_settime": (223, 110), "timer_gettime": (224, 108), "timer_getoverrun": (225, 109),
    "timer_delete": (226, 111), "epoll_wait": (232, None), "epoll_ctl": (233, 21), "mbind": (237, 235),
    "set_mempolicy": (238, 237), "get_mempolicy": (239, 236), "waitid": (247, 95), "mknodat": (259, 33),
    "linkat": (265, 37), "symlinkat": (266, 36), "splice": (275, 76), "epoll_pwait": (281, 22),
    "timerfd_create": (283, 85), "eventfd": (284, None), "timerfd_settime": (286, 86),
    "timerfd_gettime": (287, 87), "accept4": (288, 242), "signalfd4": (289, 74), "eventfd2": (290, 19),
    "epoll_create1": (291, 20), "pipe2": (293, 59), "preadv": (295, 69), "pwritev": (296, 70),
    "recvmmsg": (299, 243), "sendmmsg": (307, 269), "getcpu": (309, 168), "renameat2": (316, 276),
    "memfd_create": (319, 279), "execveat": (322, 281), "membarrier": (324, 283),
    "copy_file_range": (326, 285), "preadv2": (327, 286), "pwritev2": (328, 287), "pidfd_open": (434, 434),
    "close_range": (436, 436), "epoll_pwait2": (441, 441), "landlock_create_ruleset": (444, 444),
    "landlock_add_rule": (445, 445), "landlock_restrict_self": (446, 446),
}
# Those of the tools' calls that a candidate's pools and numerical libraries need.
POOLS = (
    "pipe", "pipe2", "fork", "vfork", "execve", "wait4", "waitid", "arch_prctl", "set_tid_address",
    "close_range", "pause", "rt_sigpending", "rt_sigtimedwait", "rt_sigsuspend", "getitimer", "time",
    "connect", "accept", "accept4", "sendto", "recvfrom", "sendmsg", "recvmsg", "shutdown", "bind", "listen",
    "getsockname", "getpeername", "setsockopt", "getsockopt", "epoll_create1", "epoll_ctl", "epoll_wait",
    "epoll_pwait", "eventfd2", "msync", "flock", "fdatasync", "fchdir", "umask", "statfs", "fstatfs",
    "sendfile", "getrlimit", "getpgrp", "getcpu", "getpriority", "sched_getparam", "sched_getscheduler",
    "sched_get_priority_max", "sched_get_priority_min",
)
# Allowed, if at all, by a rule of their own.
CHECKED = {
    "open": (2, None), "ioctl": (16, 29), "socket": (41, 198), "socketpair": (53, 199), "clone": (56, 220),
    "kill": (62, 129), "fcntl": (72, 25), "truncate": (76, 45), "chmod": (90, None), "fchmod": (91, 52),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "setuid": (105, 146),
    "setgid": (106, 144), "setpgid": (109, 154), "setsid": (112, 157), "setresuid": (117, 147),
    "setresgid": (119, 149), "utime": (132, None), "setpriority": (141, 140), "setxattr": (188, 5),
    "lsetxattr": (189, 6), "fsetxattr": (190, 7), "listxattr": (194, 11), "llistxattr": (195, 12),
    "flistxattr": (196, 13), "tkill": (200, 130), "sched_setaffinity": (203, 122), "tgkill": (234, 131),
    "utimes": (235, None), "openat": (257, 56), "fchownat": (260, 54), "futimesat": (261, None),
    "fchmodat": (268, 53), "utimensat": (280, 88), "fallocate": (285, 47), "prlimit64": (302, 261),
    "seccomp": (317, 277), "pidfd_send_signal": (424, 424), "clone3": (435, 435),
}
# fmt: on
