// A thread for each run of 4 values, which is one load and one store where rows are aligned. The
// file that includes this provides `compute`. Takes any valid call.
fn each_run(group: Group) {
    let index = group.index * THREADS + thread;
    let runs = ceil_div(args.dim, 4u);
    let column = 4u * (index % runs);
    let row = index / runs % args.rows;
    let batch = index / runs / args.rows;
    if batch < args.batch {
        out_store4_until(out_row(batch, row), column, args.dim, compute(batch, row, column));
    }
}

