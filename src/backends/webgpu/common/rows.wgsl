// For kernels in which LANES threads share a row of x and of out, and a workgroup takes as many
// rows as it has threads for. A thread moves RUN values at a time: 1, or 4.
const LANES = {{ LANES }}u;
const RUN = {{ RUN }}u;

struct Row {
    index: u32, // through the whole batch
    x: u32,
    out: u32,
    is_real: bool, // spare threads repeat the last row, because every thread must reach a barrier
}

fn my_row(group: Group) -> Row {
    let wanted = group.index * (THREADS / LANES) + thread / LANES;
    let index = min(wanted, args.batch * args.rows - 1u);
    let batch = index / args.rows;
    let row = index % args.rows;
    return Row(index, x_row(batch, row), out_row(batch, row), index == wanted);
}

fn first_column() -> u32 {
    return thread % LANES * RUN;
}

// `load` gives zeros past the end of the row, and `inside` is 1 for each value that is not past it.
{% if RUN == 4 %}
alias Run = vec4f;

fn load(row: Row, column: u32) -> Run {
    return x_load4_until(row.x, column, args.dim);
}

fn store(row: Row, column: u32, values: Run) {
    out_store4_until(row.out, column, args.dim, values);
}

fn inside(column: u32) -> Run {
    return vec4f(run_from(column) < vec4u(args.dim));
}

fn sum_of_run(values: Run) -> f32 {
    return total(values);
}
{% else %}
alias Run = f32;

fn load(row: Row, column: u32) -> Run {
    return x_load(row.x, column);
}

fn store(row: Row, column: u32, value: Run) {
    out_store(row.out, column, value);
}

fn inside(column: u32) -> Run {
    return 1.0;
}

fn sum_of_run(value: Run) -> f32 {
    return value;
}
{% endif %}

