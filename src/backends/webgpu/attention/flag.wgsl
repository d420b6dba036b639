// Raises the flag for a kernel that has no binding left for it. A thread for each sequence.
{% include "attention/sequence.wgsl" %}
fn attention_flag(group: Group) {
    _ = sequence_at(min(group.index * THREADS + thread, args.batch - 1u));
}
