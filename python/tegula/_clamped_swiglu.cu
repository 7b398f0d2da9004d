// gpt-oss's gate, in one pass over its sums. It follows _row_kernels.cu.

// A row of `sums` is twice as long as one of `hidden`, with the gate's and the up projection's in
// turns. The comparisons pass a NaN on, as PyTorch's clamp does.
template <class T>
__global__ void clamped_swiglu(Run<T>* hidden, const Run<T>* sums, float alpha, float limit,
                               int64_t runs) {
  const int64_t row = blockIdx.x;
  for (int64_t at = row * runs + threadIdx.x; at < (row + 1) * runs; at += THREADS) {
    const Run<T> both[] = {sums[2 * at], sums[2 * at + 1]};
    const auto capped = [&](int i) {
      const auto sum = static_cast<float>(both[i / RUN].values[i % RUN]);
      return sum > limit ? limit : sum;
    };
    Run<T> result;
    for (int i = 0; i < RUN; ++i) {
      const float gate = capped(2 * i);
      const float up = capped(2 * i + 1);
      result.values[i] = ((up < -limit ? -limit : up) + 1) * (gate / (1 + expf(-alpha * gate)));
    }
    hidden[at] = result;
  }
}
