// Gate and up, or if IS_DOWN down, for a tile of ROUTES routes that share an expert. The work is
// split as in matmul/simdgroup_rows.metal: a simdgroup takes 4 rows of weights, which for the gate
// are 2 of gate and their 2 of up, and a lane 16 columns of each round. Each weight that is decoded
// serves every route, and the order of a sum is the same however many there are.
#include "matmul/weight_rows.mh"

CONSTANT int W_ROWS = 4;
CONSTANT int LANE_GAP = W_IS_QUANTIZED ? STRIP_VALUES : 4;
CONSTANT int RUN_GAP = W_IS_QUANTIZED ? 4 : 4 * SIMD_WIDTH;

struct expert_arguments {
    tensor_layout w, bias, x, norm_weight;
    int n, k, used, activation;
    float alpha, limit, norm_eps;
};

FOLDED int line_of(int team, int index, int n) {
    const int own = 2 * team;
    return IS_DOWN ? min(W_ROWS * team + index, n - 1)
                   : 2 * own - own % GATE_ROWS + index % 2 + index / 2 * GATE_ROWS;
}

kernel void experts_product(
    constant expert_arguments &args [[buffer(0)]], device const uchar *w [[buffer(1)]],
    device const uchar *biases [[buffer(2)]], device const uchar *x [[buffer(3)]],
    device const uchar *norm_weight [[buffer(4)]], device const int *chosen [[buffer(5)]],
    device const int *order [[buffer(6)]], device float *hidden [[buffer(7)]],
    device float *outputs [[buffer(8)]], uint group [[threadgroup_position_in_grid]],
    uint simdgroup [[simdgroup_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
    const int teams = THREADS / SIMD_WIDTH, n = args.n, k = args.k;
    const uint across = uint(count_of_pieces(n, teams * W_ROWS));
    const int tile = int(group / across), team = int(group % across) * teams + int(simdgroup);
    const bool has_norm = !IS_DOWN && args.norm_weight.is_present != 0;
    int routes[ROUTES];
    UNROLL
    for (int i = 0; i < ROUTES; i++)
        routes[i] = ROUTES == 1 ? tile : order[ROUTES * tile + i];
    if (routes[0] < 0 || W_ROWS * team >= n)
        return;
    const int expert = chosen[routes[0]];

    source_row inputs[ROUTES];
    float sums[ROUTES][W_ROWS], squares[ROUTES];
    UNROLL
    for (int i = 0; i < ROUTES; i++) {
        const int route = max(routes[i], 0);
        inputs[i] = IS_DOWN ? source_row{(device const uchar *)(hidden + long(route) * k), 1,
                                         TYPE_F32, true}
                            : source_at(x, args.x, 0, 0, route / args.used);
        squares[i] = 0.0f;
        UNROLL
        for (int line = 0; line < W_ROWS; line++)
            sums[i][line] = 0.0f;
    }
    const source_row factors = vector_at(norm_weight, args.norm_weight);

    for (int first = int(lane) * LANE_GAP; first < k; first += STRIP_VALUES * SIMD_WIDTH) {
#if W_LIES_ALONG_K
        fetched_weights fetched[W_ROWS];
        UNROLL
        for (int line = 0; line < W_ROWS; line++)
            fetched[line] = fetch_weights(weight_row_at(w, args.w, expert, line_of(team, line, n)),
                                          first, RUN_GAP, k);
        UNROLL
#endif
        for (int run = 0; run < 4; run++) {
            const int column = first + run * RUN_GAP;
            const float4 factor = has_norm ? load_four(factors, column, k) : float4(1.0f);
            float4 weights[W_ROWS];
#if W_LIES_ALONG_K
            UNROLL
            for (int line = 0; line < W_ROWS; line++)
                weights[line] = values_of(fetched[line], run);
#else
            NO_UNROLL
            for (int line = 0; line < W_ROWS; line++)
                weights[line] = weights_at(w, args.w, expert, line_of(team, line, n), column, k);
#endif
            UNROLL
            for (int i = 0; i < ROUTES; i++) {
                if (routes[i] < 0)
                    continue;
                float4 values = load_four(inputs[i], column, k);
                if (has_norm) {
                    squares[i] = add_products(squares[i], values, values);
                    values *= factor;
                }
                UNROLL
                for (int line = 0; line < W_ROWS; line++)
                    sums[i][line] = add_products(sums[i][line], values, weights[line]);
            }
        }
    }

    // Lane 4 * i + line finishes that sum.
    const int own_line = int(lane) % W_ROWS;
    int route = -1;
    float sum = 0.0f, own_squares = 0.0f;
    UNROLL
    for (int i = 0; i < ROUTES; i++) {
        const bool is_own = i == int(lane) / W_ROWS;
        const float of_squares = has_norm ? simd_sum(squares[i]) : 0.0f;
        own_squares = is_own ? of_squares : own_squares;
        route = is_own ? routes[i] : route;
        UNROLL
        for (int line = 0; line < W_ROWS; line++) {
            const float total = simd_sum(sums[i][line]);
            sum = is_own && line == own_line ? total : sum;
        }
    }
    const float scale = has_norm ? precise::rsqrt(own_squares / float(k) + args.norm_eps) : 1.0f;
    const float bias =
        args.bias.is_present != 0
            ? load_one(source_at(biases, args.bias, 0, 0, expert), line_of(team, own_line, n))
            : 0.0f;
    sum = fma(sum, scale, bias);
    const float up = simd_shuffle_xor(sum, ushort(2));
    if (route >= 0 && IS_DOWN && W_ROWS * team + own_line < n)
        outputs[long(route) * n + W_ROWS * team + own_line] = sum;
    if (route >= 0 && !IS_DOWN && own_line < 2)
        hidden[long(route) * (n / 2) + 2 * team + own_line] =
            gated(gating{args.activation, args.alpha, args.limit}, sum, up);
}
