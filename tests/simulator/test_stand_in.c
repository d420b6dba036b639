// The stand-in for the Objective-C runtime and Metal must end a host that misuses it.
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/metal/host/objc.h"
#include "support/command.h"
#include "support/simulator.h"

static id gpu, queue;

// Runs the calls of a host in a child, between opening a device and closing it.
static int run_host(void calls(void), char *errors, size_t capacity) {
    int ends[2], status;
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGABRT, SIG_DFL);
        void *pool = objc.push_pool();
        id all = objc.copy_devices();
        gpu = send_object_at(all, 0);
        queue = send_new_queue(gpu);
        calls();
        send_release(queue);
        send_release(all);
        objc.pop_pool(pool);
        _exit(simulator_count("simulator_count_objects"));
    }
    close(ends[1]);
    size_t length = 0;
    for (ssize_t got; (got = read(ends[0], errors + length, capacity - 1 - length)) > 0;)
        length += (size_t)got;
    errors[length] = 0;
    close(ends[0]);
    waitpid(child, &status, 0);
    return status;
}

static id new_buffer(void) {
    return send_new_buffer(gpu, 64, MTL_STORAGE_SHARED);
}

static void behave(void) {
    id buffer = new_buffer(), commands = send_command_buffer(queue);
    id encoder = send_compute_encoder(commands);
    send_set_buffer(encoder, buffer, 16, 30);
    send_release(buffer); // the command buffer keeps it
    send_end_encoding(encoder);
    send_commit(commands);
    send_wait(commands);
}

TEST(a_host_that_behaves_leaves_nothing) {
    char errors[512];
    assert_int_equal(run_host(behave, errors, sizeof errors), 0);
    assert_string_equal(errors, "");
}

static void leak(void) {
    new_buffer();
}

static void use_after_release(void) {
    id buffer = new_buffer();
    send_release(buffer);
    send_contents(buffer);
}

static void release_what_is_not_owned(void) {
    send_release(ns_string("borrowed"));
}

static void use_after_its_pool(void) {
    void *pool = objc.push_pool();
    id commands = send_command_buffer(queue);
    objc.pop_pool(pool);
    send_commit(commands);
}

static void *ask_name(void *unused) {
    send_name(gpu);
    return unused;
}

static void send_with_no_pool(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, ask_name, NULL);
    pthread_join(thread, NULL);
}

static void send_to_another_class(void) {
    send_commit(gpu);
}

static void misspell(void) {
    objc.find_method(objc.class_of(gpu), objc.register_name("newBufferWithLength:"));
}

static void call_with_another_signature(void) {
    selector length = objc.register_name("length"); // which the back end never declares
    objc.declare(length, "d");
    objc.find_method(objc.class_of(new_buffer()), length);
}

static void pass_another_class(void) {
    send_set_pipeline(send_compute_encoder(send_command_buffer(queue)), queue);
}

static void forget_to_end_encoding(void) {
    id commands = send_command_buffer(queue);
    send_compute_encoder(commands);
    send_commit(commands);
}

static void commit_twice(void) {
    id commands = send_command_buffer(queue);
    send_commit(commands);
    send_commit(commands);
}

static void bind_past_the_end(void) {
    send_set_buffer(send_compute_encoder(send_command_buffer(queue)), new_buffer(), 64, 0);
}

static void use_a_later_system(void) {
    play_mac("macos=14");
    send_set_math_mode(send_new(objc.find_class("MTLCompileOptions")), MTL_MATH_SAFE);
}

TEST(each_misuse_ends_the_process_and_is_named) {
    static const struct {
        void (*calls)(void);
        const char *cause;
    } misuses[] = {
        {leak, "leaked: MTLBuffer"},
        {use_after_release, "MTLBuffer was used after its last release"},
        {release_what_is_not_owned, "NSString was used after its last release"},
        {use_after_its_pool, "MTLCommandBuffer was used after its last release"},
        {send_with_no_pool, "no autorelease pool"},
        {send_to_another_class, "MTLDevice does not recognise the selector commit"},
        {misspell, "does not recognise the selector newBufferWithLength:"},
        {call_with_another_signature,
         "length of MTLBuffer has the signature Q, but is called as d"},
        {pass_another_class, "takes MTLComputePipelineState, and was given MTLCommandQueue"},
        {forget_to_end_encoding, "an encoder that has not ended"},
        {commit_twice, "committed already"},
        {bind_past_the_end, "cannot be bound at offset 64"},
        {use_a_later_system, "does not recognise the selector setMathMode:"},
    };
    for (size_t i = 0; i < sizeof misuses / sizeof *misuses; i++) {
        char errors[512];
        int status = run_host(misuses[i].calls, errors, sizeof errors);
        ASSERT_CONTAINS(errors, misuses[i].cause);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_that_behaves_leaves_nothing),
        cmocka_unit_test(each_misuse_ends_the_process_and_is_named),
    };
    return objc_load(NULL) == ASSAY_OK ? cmocka_run_group_tests(tests, NULL, NULL) : EXIT_FAILURE;
}
