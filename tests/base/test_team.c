// Teams of threads. scripts/test_races.sh also runs this under ThreadSanitizer.
#include <fenv.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/sizes.h"
#include "base/team.h"
#include "support/testing.h"

enum { MAX_ITEMS = 1000, ROUNDS = 20 };

// cmocka's assertions work only on the main thread, so the members count their faults.
typedef struct tally {
    team *team;
    int size;
    atomic_int visits[MAX_ITEMS];
    atomic_int faults;
} tally;

static void visit(void *context, int64_t begin, int64_t end, int member) {
    tally *self = context;
    self->faults += begin >= end || member < 0 || member >= self->size;
    for (int64_t item = begin; item < end; item++)
        self->visits[item]++;
}

static void share_in_rounds(void *context, int member) {
    tally *self = context;
    for (int round = 1; round <= ROUNDS; round++) {
        team_share(self->team, member, MAX_ITEMS, visit, self);
        for (int item = 0; item < MAX_ITEMS; item++)
            self->faults += self->visits[item] < round;
    }
}

static team *start_team(int size) {
    team *result;
    assay_error error;
    ASSERT_OK(team_new(size, &result, &error), &error);
    return result;
}

TEST(a_team_visits_each_item_once) {
    static const int sizes[] = {1, 2, 3, 8, 33}, counts[] = {0, 1, 7, 64, 65, MAX_ITEMS};
    for (int size = 0; size < COUNT_OF(sizes); size++) {
        team *members = start_team(sizes[size]);
        for (int count = 0; count < COUNT_OF(counts); count++) {
            tally result = {members, sizes[size]};
            team_for(members, counts[count], visit, &result);
            assert_int_equal(result.faults, 0);
            for (int item = 0; item < MAX_ITEMS; item++)
                assert_int_equal(result.visits[item], item < counts[count]);
            usleep(1000); // long enough for the members to stop spinning and fall asleep
        }
        team_free(members);
    }
}

typedef struct latecomer {
    tally result;
    atomic_bool others_are_done, gave_up;
} latecomer;

static void share_without_member_1(void *context, int member) {
    latecomer *self = context;
    for (int waits = 0; member == 1 && !self->others_are_done && !self->gave_up; waits++) {
        usleep(1000);
        self->gave_up = waits > 20000;
    }
    share_in_rounds(&self->result, member);
    self->others_are_done = true;
}

TEST(a_member_that_is_late_holds_nobody_up) {
    latecomer late = {{start_team(3), 3}};
    team_run(late.result.team, share_without_member_1, &late);
    assert_false(late.gave_up);
    assert_int_equal(late.result.faults, 0);
    assert_int_equal(late.result.visits[MAX_ITEMS - 1], ROUNDS);
    team_free(late.result.team);
}

TEST(no_member_leaves_a_share_before_it_is_done) {
    for (int size = 1; size <= 5; size++) {
        tally result = {start_team(size), size};
        team_run(result.team, share_in_rounds, &result);
        team_free(result.team);
        assert_int_equal(result.faults, 0);
        for (int item = 0; item < MAX_ITEMS; item++)
            assert_int_equal(result.visits[item], ROUNDS);
    }
}

// Plain memory, so that ThreadSanitizer finds no order but the team's own.
typedef struct relay {
    team *team;
    int values[2][MAX_ITEMS];
} relay;

typedef struct leg {
    const int *from;
    int *to;
} leg;

static void pass_on(void *context, int64_t begin, int64_t end, int member) {
    (void)member;
    const leg *self = context;
    for (int64_t item = begin; item < end; item++)
        self->to[item] = self->from[MAX_ITEMS - 1 - item] + 1;
}

static void run_legs(void *context, int member) {
    relay *self = context;
    for (int round = 0; round < ROUNDS; round++)
        team_share(self->team, member, MAX_ITEMS, pass_on,
                   &(leg){self->values[round % 2], self->values[1 - round % 2]});
}

static bool relays_every_item(team *members) {
    relay race = {members};
    team_run(members, run_legs, &race);
    for (int item = 0; item < MAX_ITEMS; item++)
        if (race.values[ROUNDS % 2][item] != ROUNDS)
            return false;
    return true;
}

TEST(a_share_sees_what_the_last_one_wrote) {
    for (int size = 2; size <= 8; size++) {
        team *members = start_team(size);
        for (int job = 0; job < 20; job++)
            assert_true(relays_every_item(members));
        team_free(members);
    }
}

TEST(a_child_of_fork_can_use_and_free_its_parents_teams) {
#ifdef __SANITIZE_THREAD__
    skip(); // which allows no threads there
#endif
    team *used = start_team(3), *unused = start_team(3);
    assert_true(relays_every_item(used));
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        bool works = relays_every_item(used);
        team_free(used);
        team_free(unused);
        _exit(!works);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(relays_every_item(used));
    team_free(used);
    team_free(unused);
}

static void note_rounding(void *modes, int member) {
    ((int *)modes)[member] = fegetround();
}

TEST(the_callers_floating_point_modes_reach_no_member) {
    int modes[2];
    fesetround(FE_UPWARD);
    team *members = start_team(COUNT_OF(modes));
    team_run(members, note_rounding, modes);
    int afterwards = fegetround();
    fesetround(FE_TONEAREST);
    team_free(members);
    assert_int_equal(modes[0], FE_TONEAREST);
    assert_int_equal(modes[1], FE_TONEAREST);
    assert_int_equal(afterwards, FE_UPWARD);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_team_visits_each_item_once),
        cmocka_unit_test(a_member_that_is_late_holds_nobody_up),
        cmocka_unit_test(no_member_leaves_a_share_before_it_is_done),
        cmocka_unit_test(a_share_sees_what_the_last_one_wrote),
        cmocka_unit_test(a_child_of_fork_can_use_and_free_its_parents_teams),
        cmocka_unit_test(the_callers_floating_point_modes_reach_no_member),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
