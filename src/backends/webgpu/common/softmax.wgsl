// WGSL lets a compiler assume that there are no infinities, so this stands in for the negative one.
const LOWEST = -0x1.fffffep127f;

// What a score weighs beside the largest: exp(score − largest).
fn weigh(scores: vec4f, largest: vec4f) -> vec4f {
    return exp2(max(scores - largest, vec4f(-200.0)) * 1.4426950408889634);
}

