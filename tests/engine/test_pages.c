// A pool of pages against a plain model of it, over seeded runs of random calls.
#include "base/hash.h"
#include "base/sizes.h"
#include "engine/batching/pages.h"
#include "support/testing.h"

enum { PAGES = 7, KEYS = 12, NO_KEY = -1 };

typedef struct plain_page {
    int holders, key;
    int64_t released; // when
} plain_page;

typedef struct both_pools {
    page_pool pool;
    plain_page plain[PAGES];
    uint64_t serials[KEYS], last_serial;
    int64_t time;
} both_pools;

// They differ in the prefix alone, or in the last token alone.
static page_key key_numbered(int number) {
    return (page_key){.prefix = (uint64_t)number % 3, .tokens[PAGE_TOKENS - 1] = number / 3};
}

static int32_t plain_find(const both_pools *self, int key) {
    for (int32_t page = 0; page < PAGES; page++)
        if (self->plain[page].key == key)
            return page;
    return NO_PAGE;
}

static void take(both_pools *self) {
    int32_t taken = page_take(&self->pool);
    const plain_page *chosen = taken == NO_PAGE ? NULL : &self->plain[taken];
    for (const plain_page *other = self->plain; other < self->plain + PAGES; other++) {
        if (other->holders > 0)
            continue;
        REQUIRE(chosen, "a free page was not taken");
        if (chosen->key != NO_KEY)
            assert_true(other->key != NO_KEY && other->released >= chosen->released);
    }
    if (!chosen)
        return;
    assert_int_equal(chosen->holders, 0);
    self->plain[taken] = (plain_page){.holders = 1, .key = NO_KEY};
}

static void publish(both_pools *self, int32_t page, int number) {
    page_key key = key_numbered(number);
    uint64_t serial = page_publish(&self->pool, page, &key);
    if (plain_find(self, number) == NO_PAGE) {
        assert_true(serial > self->last_serial);
        self->serials[number] = self->last_serial = serial;
        self->plain[page].key = number;
    }
    assert_int_equal(serial, self->serials[number]);
}

static void call_at_random(both_pools *self, uint64_t bits) {
    int32_t page = (int32_t)((bits >> 8) % PAGES);
    plain_page *plain = &self->plain[page];
    uint64_t choice = bits % 8;
    if (choice == 0) {
        take(self);
    } else if (choice == 1 && plain->key != NO_KEY) {
        page_hold(&self->pool, page);
        plain->holders++;
    } else if (choice < 6 && plain->holders > 0 && plain->key == NO_KEY) {
        publish(self, page, (int)((bits >> 32) % KEYS));
    } else if (choice >= 6 && plain->holders > 0) {
        page_release(&self->pool, page);
        plain->holders--;
        plain->released = ++self->time;
    }
}

static void assert_alike(const both_pools *self) {
    int held = 0, cached = 0;
    for (int page = 0; page < PAGES; page++) {
        held += self->plain[page].holders > 0;
        cached += self->plain[page].holders == 0 && self->plain[page].key != NO_KEY;
    }
    assert_int_equal(page_pool_room(&self->pool), PAGES - held);
    assert_int_equal(self->pool.cached, cached);
    for (int number = 0; number < KEYS; number++) {
        page_key key = key_numbered(number);
        assert_int_equal(page_find(&self->pool, &key), plain_find(self, number));
    }
}

TEST(a_pool_does_what_its_plain_model_does) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        both_pools both = {.last_serial = PREFIX_OF_LONG_TEXT};
        assay_error error;
        ASSERT_OK(page_pool_open(&both.pool, PAGES, &error), &error);
        both.pool.hash_seed = seed;
        for (int page = 0; page < PAGES; page++)
            both.plain[page].key = NO_KEY;
        for (uint64_t call = 0; call < 1000; call++) {
            call_at_random(&both, random_at(seed, call));
            assert_alike(&both);
        }
        page_pool_close(&both.pool);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_pool_does_what_its_plain_model_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
