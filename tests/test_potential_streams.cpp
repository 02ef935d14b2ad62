// envmat_evaluate in streams and graphs.
#include "potential_suite.h"
#include "random_dpa3.h"
#include "streams.h"

#include <cmath>

POTENTIAL_SUITE(PotentialStreams, cuda_targets);

namespace {

Input small_frames(uint64_t seed) {
    return with_parameters(usual_batch(seed));
}

Input large_frames(uint64_t seed) {
    return with_parameters(long_batch(seed));
}

} // namespace

TEST_P(PotentialStreams, ACallOnDeviceArraysDoesNotWait) {
    for (const Input &input : {small_frames(1), large_frames(1)}) {
        Evaluator evaluator(target(), model_with_parameters(), {500});
        Call call;
        evaluator.prepare(call, input);
        const Result expected = evaluator.run(call);
        call.results["force"]->write(Values(3 * input.atoms()));
        Stream stream;
        Gate gate(stream);
        EXPECT_TRUE(succeeded(enqueue(evaluator, call, stream)));
        EXPECT_EQ(envmat_poll(evaluator.workspace, stream.handle, nullptr, nullptr),
                  ENVMAT_PENDING);
        gate.open = true;
        expect_same(evaluator.collect(call), expected, input);
    }
}

TEST_P(PotentialStreams, ADeferredCallOnHostArraysCopiesOnceEachWayAndDoesNotWait) {
    for (int32_t memory : {ENVMAT_MEMORY_PAGEABLE, ENVMAT_MEMORY_PINNED}) {
        const Input input = large_frames(1);
        Evaluator evaluator(target(), model_with_parameters());
        evaluator.spot = [=](const std::string &) { return Spot{memory}; };
        Call call;
        evaluator.prepare(call, input, {"force"});
        const Result expected = evaluator.run(call);
        call.results["force"]->write(Values(3 * input.atoms()));
        const envmat_counters before = evaluator.counters();
        evaluator.deferred = true;
        Stream stream;
        Gate gate(stream);
        EXPECT_TRUE(succeeded(enqueue(evaluator, call, stream)));
        EXPECT_EQ(envmat_poll(evaluator.workspace, stream.handle, nullptr, nullptr),
                  ENVMAT_PENDING);
        gate.open = true;
        expect_same(evaluator.collect(call), expected, input);
        EXPECT_EQ(evaluator.counters().copies_to_device, before.copies_to_device + 1);
        EXPECT_EQ(evaluator.counters().copies_to_host, before.copies_to_host + 1);
    }
}

TEST_P(PotentialStreams, ADeferredCallKeepsItsResultsAndFaultsThroughLaterOnes) {
    const RandomModel &model = model_with_parameters();
    Evaluator evaluator(target(), model);
    evaluator.deferred = true;
    Input faulty = large_frames(2);
    faulty["coord"][0] = NAN;
    Call first, on_device, last;
    evaluator.prepare(on_device, small_frames(3));
    evaluator.spot = [](const std::string &) { return Spot{ENVMAT_MEMORY_PAGEABLE}; };
    evaluator.prepare(first, small_frames(1), {"energy", "force", "atom_virial"});
    evaluator.prepare(last, faulty, {"energy"});
    Stream stream;
    for (Call *call : {&first, &on_device, &last})
        EXPECT_TRUE(succeeded(enqueue(evaluator, *call, stream)));
    const Result got = evaluator.collect(first);
    EXPECT_TRUE(failed(got, ENVMAT_ERROR_COORDINATE, "frame 0, atom 0"));
    expect_close(got.arrays, reference(model, small_frames(1)).arrays, small_frames(1));
}

TEST_P(PotentialStreams, AGraphCannotLeaveStaleLists) {
    Settings settings;
    settings.skin = 1;
    Evaluator evaluator(target(), usual_model(), settings);
    const Input input = tiled(usual_frame(1), 3, 3, 2);
    Call own, captured;
    evaluator.prepare(own, input);
    evaluator.prepare(captured, tiled(usual_frame(2), 3, 3, 2));
    const Result expected = evaluator.run(own);
    Stream stream;
    const Graph graph(stream,
                      [&] { EXPECT_TRUE(succeeded(enqueue(evaluator, captured, stream))); });
    evaluator.run(own);
    EXPECT_CUDA(cudaGraphLaunch(graph.executable, stream.handle));
    EXPECT_CUDA(cudaStreamSynchronize(stream.handle));
    expect_close(evaluator.run(own).arrays, expected.arrays, input);
}

TEST_P(PotentialStreams, TheFirstFaultStaysUntilItIsRead) {
    Evaluator evaluator(target(), model_with_parameters());
    Input bad_aparam = small_frames(1), bad_coord = small_frames(1);
    bad_aparam["aparam"][3 * 95] = NAN;
    bad_coord["coord"][0] = NAN;
    Call first, second, sound;
    evaluator.prepare(first, bad_aparam);
    evaluator.prepare(second, bad_coord);
    evaluator.prepare(sound, small_frames(1));
    Stream stream;
    for (Call *call : {&first, &second, &sound})
        EXPECT_TRUE(succeeded(enqueue(evaluator, *call, stream)));
    EXPECT_TRUE(failed(evaluator.collect(sound), ENVMAT_ERROR_NOT_FINITE, "frame 2, atom 4"));
    EXPECT_TRUE(succeeded(evaluator.collect(sound)));
}

TEST_P(PotentialStreams, AChangeOfStreamKeepsCallsInOrder) {
    const RandomModel &model = model_with_parameters();
    Evaluator evaluator(target(), model);
    Call small, large; // the second call makes the workspace grow
    evaluator.prepare(small, small_frames(1));
    evaluator.prepare(large, large_frames(1));
    Stream first, second;
    for (int repeat = 0; repeat < 5; ++repeat) {
        EXPECT_TRUE(succeeded(enqueue(evaluator, small, first)));
        EXPECT_TRUE(succeeded(enqueue(evaluator, large, second)));
    }
    for (auto [call, input] : {std::pair{&small, small_frames(1)}, {&large, large_frames(1)}})
        expect_close(evaluator.collect(*call).arrays, reference(model, input).arrays, input);
}

TEST_P(PotentialStreams, AGraphReplaysWithNewFramesAndSurvivesGrowth) {
    const RandomModel &model = model_with_parameters();
    for (Input (*make)(uint64_t) : {small_frames, large_frames}) {
        Evaluator evaluator(target(), model, {500});
        evaluator.deterministic = make == large_frames;
        Call call;
        evaluator.prepare(call, make(1));
        reserve_for(evaluator, make(1));
        Stream stream;
        Graph graph(stream, [&] { EXPECT_TRUE(succeeded(enqueue(evaluator, call, stream))); });
        auto replay = [&](const Input &input) {
            for (const auto &[name, buffer] : call.inputs)
                buffer->write(input[name]);
            EXPECT_CUDA(cudaGraphLaunch(graph.executable, stream.handle));
            Result got = evaluator.collect(call);
            expect_same(got, reference(model, input), input);
            return got;
        };
        Input one_type = make(2), faulty = make(3);
        one_type["atype"] = Values(one_type.atoms(), 1);
        EXPECT_TRUE(succeeded(replay(one_type)));
        faulty["coord"][30] = NAN;
        EXPECT_TRUE(failed(replay(faulty), ENVMAT_ERROR_COORDINATE, "frame 0, atom 10"));

        const uint64_t before = evaluator.counters().allocations;
        envmat_capacity more{sizeof more, 1000, 50000};
        EXPECT_EQ(envmat_reserve(evaluator.workspace, &more, nullptr), ENVMAT_OK);
        EXPECT_GT(evaluator.counters().allocations, before);
        EXPECT_TRUE(succeeded(replay(make(4))));
    }
}

TEST_P(PotentialStreams, WhatCannotBeCapturedIsAClearErrorAndSparesTheCapture) {
    Evaluator evaluator(target(), model_with_parameters());
    Call small, large, host;
    evaluator.prepare(small, small_frames(1));
    evaluator.prepare(large, large_frames(1));
    evaluator.spot = [](const std::string &name) {
        return Spot{name == "fparam" ? ENVMAT_MEMORY_PINNED : 0};
    };
    evaluator.prepare(host, small_frames(1));
    reserve_for(evaluator, small_frames(1));
    Stream stream;
    Graph graph(stream, [&] {
        EXPECT_TRUE(
            failed(enqueue(evaluator, large, stream), ENVMAT_ERROR_CAPTURE, "envmat_reserve"));
        EXPECT_TRUE(failed(enqueue(evaluator, host, stream), ENVMAT_ERROR_CAPTURE,
                           "fparam is in host memory"));
        EXPECT_TRUE(succeeded(enqueue(evaluator, small, stream)));
    });
    EXPECT_CUDA(cudaGraphLaunch(graph.executable, stream.handle));
    expect_same(evaluator.collect(small), reference(model_with_parameters(), small_frames(1)),
                small_frames(1));
}

TEST_P(PotentialStreams, MessagesCannotBeCaptured) {
    const RandomModel model(Dpa3().arrays());
    Evaluator evaluator(target(), model);
    Call call;
    evaluator.prepare(call, usual_frame());
    const Result expected = evaluator.run(call);
    Stream stream;
    const Graph graph(stream, [&] {
        EXPECT_TRUE(
            failed(enqueue(evaluator, call, stream), ENVMAT_ERROR_CAPTURE, "pass messages"));
    });
    EXPECT_TRUE(succeeded(enqueue(evaluator, call, stream)));
    expect_same(evaluator.collect(call), expected, usual_frame());
}

TEST_P(PotentialStreams, MessagesTooLargeForTheGpuTellWhatFits) {
    const RandomModel model(Dpa3{4, 4, 1024, 4, 1, 400, 400}.arrays());
    Evaluator evaluator(target(), model);
    Random random(1);
    const Input dense = tiled(shaken_grid(random, 4, cube(4), 2), 6, 6, 6);
    EXPECT_TRUE(failed(evaluator.evaluate(dense), ENVMAT_ERROR_DEVICE_MEMORY, "atoms fit"));
    const Input pair = frame({0, 0, 0, 0, 0, 2});
    expect_same(evaluator.evaluate(pair), reference(model, pair), pair);
}
