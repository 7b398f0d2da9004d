// What _loss_kernels.py does between the products of a head and its loss, in bf16.
// It follows _row_kernels.cu.
using tegula::bfloat16_t;

template <class T>
__device__ void add(Run<float>& sums, const Run<T> terms, float factor) {
  for (int i = 0; i < RUN; ++i) sums.values[i] += static_cast<float>(terms.values[i]) * factor;
}

template <class T>
__device__ Run<bfloat16_t> rounded(const Run<T> run, float factor) {
  Run<bfloat16_t> result;
  for (int i = 0; i < RUN; ++i) result.values[i] = static_cast<float>(run.values[i]) * factor;
  return result;
}

// The gradient of a token's logit for its own label.
__device__ float of_label(float loss, float factor) { return factor * expm1f(-loss); }

// A label that is no word fails an assertion elsewhere, and must reach no other memory meanwhile.
__device__ int64_t word_of(int64_t label, int64_t words) {
  return label < 0 || label >= words ? 0 : label;
}

// A token that does not count gets a logit that leaves it no shares.
__global__ void label_logits(const Run<bfloat16_t>* x, const Run<bfloat16_t>* weight,
                             const int64_t* labels, const float* factors, float* own, int* redone,
                             int64_t words, int64_t runs) {
  constexpr float out_of_reach = 1e37F;
  __shared__ float sums[THREADS];
  const int64_t token = blockIdx.x;
  const int64_t word = word_of(labels[token], words);
  if (token == 0 && threadIdx.x == 0) *redone = 0;
  float sum = 0;
  for (int64_t column = threadIdx.x; column < runs; column += THREADS) {
    const Run<bfloat16_t> left = x[token * runs + column];
    const Run<bfloat16_t> right = weight[word * runs + column];
    for (int i = 0; i < RUN; ++i)
      sum += static_cast<float>(left.values[i]) * static_cast<float>(right.values[i]);
  }
  sums[threadIdx.x] = sum;
  for (unsigned half = THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (threadIdx.x == 0) own[token] = factors[token] == 0 ? out_of_reach : sums[0];
}

// If one token's shares may have left the range, all tokens are redone.
__global__ void check_range(const float* own, const float* largest, const float* factors,
                            int* redone, int64_t /*runs*/) {
  // Sums of such powers, and their reciprocals, stay far within f32.
  constexpr float largest_exponent = 30;
  const int64_t token = blockIdx.x;
  if (threadIdx.x == 0 && factors[token] != 0 &&
      fabsf(largest[token] - own[token]) > largest_exponent)
    *redone = static_cast<int>(gridDim.x);
}

// The shares and totals are shifted by the `own` logits, or if they were redone by the `largest`.
__global__ void weigh_tokens(const Run<bfloat16_t>* x, const int64_t* labels, const float* factors,
                             const float* own, const float* largest, const float* totals,
                             const int* redone, float* losses, float* scales, bfloat16_t* shares,
                             Run<bfloat16_t>* scaled, int64_t pitch, int64_t words, int64_t runs) {
  const int64_t token = blockIdx.x;
  const bool counts = factors[token] != 0;
  const float total = totals[token];
  const float scale = counts ? factors[token] / total : 0;
  for (int64_t at = token * runs + threadIdx.x; at < (token + 1) * runs; at += THREADS)
    scaled[at] = rounded(x[at], scale);
  if (threadIdx.x != 0) return;
  bfloat16_t& share = shares[token * pitch + word_of(labels[token], words)];
  const float shift = (*redone != 0 ? largest : own)[token];
  // The rounding of `own` would be most of a loss near 0. There, the largest logit is the label's.
  const float logit = 3 * static_cast<float>(share) > 2 * total ? largest[token] : own[token];
  const float loss = logf(total) + (shift - logit);
  losses[token] = !counts || loss < 0 ? 0 : loss;
  scales[token] = scale;
  share = 0.0F;
}

__global__ void finish_tokens(const Run<float>* sums, const Run<bfloat16_t>* weight,
                              const int64_t* labels, const float* losses, const float* factors,
                              const float* scales, const float* of_sum, Run<bfloat16_t>* gradient,
                              int64_t words, int64_t runs) {
  const int64_t token = blockIdx.x;
  const float own = of_label(losses[token], factors[token]);
  const int64_t word = word_of(labels[token], words);
  for (int64_t column = threadIdx.x; column < runs; column += THREADS) {
    const int64_t at = token * runs + column;
    Run<float> sum = {};
    add(sum, sums[at], scales[token]);
    add(sum, weight[word * runs + column], own);
    gradient[at] = rounded(sum, *of_sum);
  }
}

// A word is the label of the `tokens` from starts[word] to starts[word + 1].
template <class T>
__global__ void finish_words(const Run<T>* sums, const Run<bfloat16_t>* x, const float* losses,
                             const float* factors, const int64_t* tokens, const int64_t* starts,
                             const float* of_sum, Run<bfloat16_t>* gradient, int64_t runs) {
  const int64_t word = blockIdx.x;
  const int64_t first = starts[word];
  const int64_t end = starts[word + 1];
  for (int64_t column = threadIdx.x; column < runs; column += THREADS) {
    Run<float> sum = {};
    add(sum, sums[word * runs + column], 1);
    // A common word has hundreds of tokens, whose loads should overlap.
#pragma unroll 4
    for (int64_t i = first; i < end; ++i) {
      const int64_t token = tokens[i];
      add(sum, x[token * runs + column], of_label(losses[token], factors[token]));
    }
    gradient[word * runs + column] = rounded(sum, *of_sum);
  }
}
