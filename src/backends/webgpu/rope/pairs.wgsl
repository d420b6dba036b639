// One value or pair at a time. A head's items are its pairs, and then the values that are only
// copied.
{% include "rope/angles.wgsl" %}
{% include "rope/position.wgsl" %}
struct Head {
    x: u32,
    out: u32,
    position: u32,
}

fn head_at(index: u32) -> Head {
    let head = index % args.heads;
    let row = index / args.heads % args.rows;
    let batch = index / args.heads / args.rows;
    return Head(x_row(batch, row, head), out_row(batch, row, head), position_of(batch, row));
}

fn item_count() -> u32 {
    return args.head_dim - args.rotated;
}

fn do_item(head: Head, item: u32) {
    if item >= args.rotated {
        out_store(head.out, args.rotated + item, x_load(head.x, args.rotated + item));
        return;
    }
    let at =
        select(vec2u(item, item + args.rotated), 2u * item + vec2u(0u, 1u), args.interleaved != 0u);
    let x = vec2f(x_load(head.x, at.x), x_load(head.x, at.y));
    let turn = turn_of(head.position, item);
    out_store(head.out, at.x, fma(x.x, turn.x, -x.y * turn.y));
    out_store(head.out, at.y, fma(x.x, turn.y, x.y * turn.x));
}

