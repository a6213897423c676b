import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Set;
import org.apache.beam.model.pipeline.v1.RunnerApi;
import org.apache.beam.sdk.util.construction.NativeTransforms;
import org.apache.beam.sdk.util.construction.graph.GreedyPipelineFuser;
import org.apache.beam.sdk.util.construction.graph.TrivialNativeTransformExpander;

/**
 * Fuses graphs as a Java job server does before it starts a job. It reads a file's name from each line of its input,
 * and answers with a line: "fused" and the number of stages, or "refused" and the reason.
 */
public class Fuse {
  private static final String RESHUFFLE = "beam:transform:reshuffle:v1";
  private static final Set<String> RUNNERS_OWN =
      Set.of("beam:transform:impulse:v1", "beam:transform:flatten:v1", "beam:transform:group_by_key:v1", RESHUFFLE);

  /** Flink's runner reshuffles by itself, and tells the fuser so through this service. */
  public static class Reshuffle implements NativeTransforms.IsNativeTransform {
    @Override
    public boolean test(RunnerApi.PTransform transform) {
      return RESHUFFLE.equals(transform.getSpec().getUrn());
    }
  }

  public static void main(String[] arguments) throws Exception {
    var names = new BufferedReader(new InputStreamReader(System.in));
    for (String name; (name = names.readLine()) != null; ) {
      var graph = RunnerApi.Pipeline.parseFrom(Files.readAllBytes(Path.of(name)));
      try {
        var fused = GreedyPipelineFuser.fuse(TrivialNativeTransformExpander.forKnownUrns(graph, RUNNERS_OWN));
        fused.toPipeline();
        System.out.println("fused " + fused.getFusedStages().size());
      } catch (RuntimeException refusal) {
        System.out.println("refused " + refusal.toString().replaceAll("\\s+", " "));
      }
    }
  }
}
