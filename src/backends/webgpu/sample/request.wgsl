// What is asked of one row. A call may have more operands than a kernel can bind, so if rows have
// requests or results of their own, those pass between kernels as the rows' notes.
const MOST_RANKS = 1024u;

struct Request {
    temperature: f32,
    top_p: f32,
    min_p: f32,
    u: f32,
    sharpness: f32, // log2(e) / temperature
    top_k: u32,
    vocab: u32, // 0 for a row of padding
}

// A row's notes are vectors of four words: its request, the key that was drawn, and the best keys.
const NOTE_REQUEST = 0u;
const NOTE_DRAWN = 2u;
const NOTE_BEST = 3u;

fn note_at(row: u32, note: u32) -> u32 {
    return 16u * (row * 24u + note); // as in variants.c
}

fn request_of_call() -> Request {
    return Request(args.temperature, args.top_p, args.min_p, args.u,
                   bitcast<f32>(args.sharpness_bits), u32(args.k), args.vocab);
}

{% if READS_REQUEST %}
var<workgroup> noted: array<vec4u, 2>;

// The same for the whole workgroup, in a way that a compiler can see.
fn request_of(row: u32) -> Request {
    if thread < 2u {
        noted[thread] = notes_read16(note_at(row, NOTE_REQUEST + thread));
    }
    let first = bitcast<vec4f>(workgroupUniformLoad(&noted[0]));
    let second = workgroupUniformLoad(&noted[1]);
    return Request(first.x, first.y, first.z, first.w, bitcast<f32>(second.x), second.y, second.z);
}
{% else %}
fn request_of(row: u32) -> Request {
    return request_of_call();
}
{% endif %}

{% if HAS_UNIFORM %}
fn uniform_of(row: u32) -> f32 {
    return clamp_setting(uniform_load(0u, row), 0.0, 1.0);
}
{% endif %}

fn keeps_few(asked: Request) -> bool {
    return asked.top_k > 0u && asked.top_k <= MOST_RANKS;
}

// How many tokens must be put in order: for `ids` and for a draw among the few,
fn ranks_wanted(asked: Request) -> u32 {
    let few = select(min(args.ranks, asked.top_k), asked.top_k, asked.temperature > 0.0);
    return select(args.ranks, few, keeps_few(asked));
}

// and with those for the top log-probabilities.
fn ranks_needed(asked: Request) -> u32 {
    return min(max(ranks_wanted(asked), args.top), args.vocab);
}

