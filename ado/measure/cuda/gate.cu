// Holds its stream until the host sets flags[0]. A host that waits for the stream never would,
// so after a while it gives up, and says so in flags[1].
extern "C" __global__ void hold(volatile int* flags, unsigned long long patience_ns) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  while (!flags[0]) {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    if (now - start > patience_ns) {
      flags[1] = 1;
      return;
    }
  }
}
