"""What an exported 64x64 policy costs: in C here, on a Cortex-M4 under QEMU, and as a numpy module in a bare venv.

It needs gcc, and Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from common import ZOO, fresh_folder, print_table

TIMED = """
#include <stdio.h>
#include <time.h>
#include "policy.h"
int main(void) {
    policy_state state; float observation[POLICY_OBSERVATION_SIZE] = {0}, action[POLICY_ACTION_SIZE] = {0}, sum = 0;
    policy_reset(&state);
    clock_t start = clock();
    /* Each step waits for the last, as in a control loop. */
    for (int step = 0; step < 1000000; step++) {
        observation[step % POLICY_OBSERVATION_SIZE] = 0.1f * action[0] + 0.001f * (step % 1000);
        policy_act(&state, observation, action);
        sum += action[0];
    }
    printf("%f %f", 1.0 * (clock() - start) / CLOCKS_PER_SEC, sum);
}
"""
# A bare-metal start for QEMU's MPS2 board. It measures the stack by painting it, and leaves by semihosting.
BOARD = """
#include "policy.h"
extern unsigned bss_start, bss_end;
int *__errno(void) { static int number; return &number; }
static void ask_host(int what, const void *argument) {
    register int r0 __asm__("r0") = what; register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}
__attribute__((noinline)) static int test(void) { return policy_self_test(); }
void start(void) {
    volatile unsigned *word, *top = (unsigned *)0x20010000;
    char digits[] = "00000";
    *(volatile unsigned *)0xE000ED88 |= 0xF << 20;
    for (word = &bss_start; word < &bss_end; word++) *word = 0;
    for (word = top - 4096; word < top - 16; word++) *word = 0xA5A5A5A5;
    int wrong = test();
    for (word = top - 4096; *word == 0xA5A5A5A5;) word++;
    for (int used = 4 * (top - word), k = 4; k >= 0; k--, used /= 10) digits[k] = '0' + used % 10;
    ask_host(4, digits);
    ask_host(0x18, (void *)(wrong ? 0x20023 : 0x20026));
}
__attribute__((section(".vectors"), used)) static void *const vectors[] = {(void *)0x20010000, start};
"""
LAYOUT = """
SECTIONS {
    .text 0 : { KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.data*) }
    .bss 0x20000000 : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(4); bss_end = .; }
}
"""
IN_NUMPY = """
import time; started = time.perf_counter()
import policy; policy.Policy().act([0.0] * 17)
seconds = time.perf_counter() - started
print([seconds, int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]) / 1000])
"""


def run(folder: Path, *command: object) -> str:
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True, timeout=300)
    if done.returncode:
        sys.exit(f"{command} failed: {done.stdout}{done.stderr}")
    return done.stdout or done.stderr


if __name__ == "__main__":
    folder = fresh_folder("exports")
    (folder / "small.yml").write_text("HalfCheetah-v5: {n_timesteps: 20000, normalize: true, batch_size: 128}")
    run(folder, *ZOO, "train", "-conf", "small.yml", "--seed", 0)
    for name, text in {"timed.c": TIMED, "board.c": BOARD, "board.ld": LAYOUT, "in_numpy.py": IN_NUMPY}.items():
        (folder / name).write_text(text)
    for name in ("policy.py", "policy.h"):
        print(run(folder, *ZOO, "export", "logs/ppo/HalfCheetah-v5_1", "-o", name), file=sys.stderr)
    run(folder, "gcc", "-O2", "timed.c", "-o", "timed", "-lm")
    step = median(float(run(folder, "./timed").split()[0]) for _ in range(5))

    for_m4 = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-O2"]
    run(folder, *for_m4, "-Wall", "-Wextra", "-Werror", "-c", "board.c")
    run(folder, *for_m4, "-nostartfiles", "-T", "board.ld", "board.o", "-lm", "-o", "board.elf")
    text, data, bss = map(int, run(folder, "arm-none-eabi-size", "board.o").split()[6:9])
    stack = int(
        run(folder, "qemu-system-arm", "-M", "mps2-an386", "-nographic", "-semihosting", "-kernel", "board.elf")
    )

    run(folder, sys.executable, "-m", "venv", "bare")
    run(folder, "bare/bin/pip", "install", "numpy")
    seconds, megabytes = map(
        median, zip(*(json.loads(run(folder, "bare/bin/python", "in_numpy.py")) for _ in range(5)), strict=True)
    )
    rows = [
        ["µs a step in C at -O2", f"{step:.2f}"],
        ["Bytes of flash on a Cortex-M4, with the self-test, which passed", f"{text + data:,}"],
        ["Bytes of RAM there: state, stack", f"{data + bss:,}, {stack:,}"],
        ["Seconds and MB for numpy to import and act", f"{seconds:.2f}, {megabytes:.0f}"],
    ]
    print_table(["figure", "value"], rows)
