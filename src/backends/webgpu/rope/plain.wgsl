// A thread for each pair, which finds its own head, position and angle. Takes any valid call.
{% include "rope/pairs.wgsl" %}
fn rope_plain(group: Group) {
    let index = group.index * THREADS + thread;
    let head = index / item_count();
    if head < args.batch * args.rows * args.heads {
        do_item(head_at(head), index % item_count());
    }
}
