import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import nntc.CancelToken;
import nntc.Info;
import nntc.Model;
import nntc.Model.Mode;
import nntc.Model.Split;
import nntc.NntcException.Status;

/** What happens between steps: changing keys, cancelling, and asking about the run and its memory. */
final class StepsTest extends Checks {
  /** A step at the rate r multiplies its weight by 1 - 2r. */
  static Model oneWeight() {
    Model model = compiled(Mode.TRAINING,
        "[Model] loss=mse batch_size=1 epochs=3 threads=1 [Optimizer] type=sgd learning_rate=0.25 "
            + "[fc] type=fully_connected input_shape=1 unit=1 disable_bias=true weight_initializer=ones");
    model.setSamples(Split.TRAIN, 1, floats(1), floats(0));
    return model;
  }

  static void testTheRateAndThreadsChangeFromAListener() {
    try (Model model = oneWeight()) {
      model.train(step -> model.set("Optimizer", "learning_rate", "0.125").set("Model", "threads", "2") != null);
      near(weight(model, "fc.weight"), 0.5 * 0.75 * 0.75);
      equal(model.plan().threads, 2L);
    }
  }

  static void testANewSeedChangesTheOrderOfSamples() {
    try (Model kept = xor(); Model changed = xor(); Model twin = xor()) {
      kept.trainSteps(12, null);
      for (Model model : List.of(changed, twin)) model.trainSteps(12, step -> model.set("Model", "seed", "7") != null);
      expect(answers(changed).equals(answers(twin)) && !answers(changed).equals(answers(kept)));
    }
  }

  static void testACancelHitsOnlyItsOwnJob() {
    try (Model model = oneWeight()) {
      CancelToken early = new CancelToken(), running = new CancelToken();
      early.cancel();
      model.setCancelToken(early);
      fails(Status.CANCELLED, "", () -> model.train(null));
      model.setCancelToken(running);
      fails(Status.CANCELLED, "", () -> model.train(step -> {
        (step.steps == 1 ? early : running).cancel();
        return true;
      }));
      equal(model.runInfo().steps, 2L);
      model.setCancelToken(null);
      model.trainSteps(9, null);
      model.cancel(); // That run is over.
      model.train(null);
      near(weight(model, "fc.weight"), 1.0 / 64);
    }
  }

  static void testRunInfoHasTheScores() {
    try (Model model = described(XOR.replace(" ", "").replace("epochs=100", "epochs=20\nkeep_best=true"))) {
      fails(Status.BAD_CALL, "not compiled", model::runInfo);
      model.compile(Mode.TRAINING);
      expect(model.runInfo().validation == null);
      model.setSamples(Split.TRAIN, 4, X, Y);
      model.setSamples(Split.VALID, 4, X, Y);
      model.train(null);
      Info.Run run = model.runInfo();
      expect(run.steps == 40 && run.epochs == 20 && run.isFinished && run.bestEpoch > 0 && run.loss > 0);
      expect(run.best.loss < run.before.loss && run.before.values.get("loss") == run.before.loss);
      expect(run.validation.samples == 4 && run.best.isHigherBetter("accuracy") && !run.best.isHigherBetter("loss"));
    }
  }

  static void testThePlanDescribesTheModel() {
    try (Model model = xor()) {
      Info.Plan plan = model.plan();
      expect(plan.batchSize == 2 && plan.poolBytes == plan.stateBytes + plan.arenaBytes && plan.activations == null);
      Info.Layer hidden = model.layers().get(0);
      expect(hidden.name.equals("hidden") && hidden.parameters == 24 && hidden.backbone == null);
      equal(hidden.output, longs(2, 1, 1, 8));
      expect(model.buffers().stream().anyMatch(b -> b.name.equals("hidden.weight") && b.role.equals("weight")));
      equal(model.outputs().get(0).shape, longs(1, 1, 2));
      model.setTrainable(false, "hidden");
      Info.Weight first = model.describeWeights().get(0);
      expect(first.isFrozen && first.elements == 16 && first.tiedNames.isEmpty() && !first.isNonNegative);
      expect(
          first.toString().startsWith("{name=hidden.weight, shape=[8, 2]") && Model.version().matches("\\d+\\.\\d+.*"));

      List<Info.Op> ops = new ArrayList<>();
      model.observe(ops::add);
      model.trainBatch(2, X, Y);
      model.observe(null);
      model.trainBatch(2, X, Y);
      expect(ops.stream().filter(op -> op.index == 0).count() == 1 && ops.stream().anyMatch(op -> op.flop > 0));
    }
  }

  static void testMemoryIsBudgetedLentAndReleased() {
    try (Model own = xor(); Model lent = xor()) {
      long least = own.leastBudget();
      fails(Status.NO_MEMORY, "", () -> own.set("Model", "memory_budget", String.valueOf(least / 2)));
      ByteBuffer block = Model.block((int) lent.poolBytes()), zeros = Model.block(block.capacity());
      fails(Status.BAD_CALL, "", () -> lent.useMemory(Model.block(block.capacity() + 4).position(4)));
      lent.useMemory(block);
      lent.trainSteps(4, null);
      own.trainSteps(2, null);
      own.releaseArena();
      own.trainSteps(2, null);
      expect(answers(lent).equals(answers(own)) && !block.equals(zeros));
    }
  }
}
