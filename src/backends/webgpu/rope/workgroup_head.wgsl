// A workgroup for each head, whose threads take turns with its pairs. Finding the head and its
// position is then the same for all of them, but a head is little work for a workgroup.
{% include "rope/pairs.wgsl" %}
fn rope_workgroup_head(group: Group) {
    let head = head_at(group.index);
    for (var item = thread; item < item_count(); item += THREADS) {
        do_item(head, item);
    }
}
